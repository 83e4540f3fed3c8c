package gyre

import (
	"context"

	"github.com/gyre/gyre/internal/export"
)

type (
	// ExportOptions are those of [Export].
	ExportOptions = export.Options
	// Exported describes what [Export] wrote.
	Exported = export.Result
)

// Export writes a trained model in another program's format. The path is a checkpoint or a run's folder, of which it
// takes the checkpoint that [Open] would, or a published model or adapter. If the format cannot hold the model, nothing
// is written and the error names the column, the operation or the setting. It does not need [Main].
func Export(ctx context.Context, path string, options ExportOptions) (*Exported, error) {
	return export.Write(ctx, path, options)
}
