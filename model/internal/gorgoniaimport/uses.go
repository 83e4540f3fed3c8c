package gorgoniaimport

import (
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gyre/gyre/model/internal/ops"
)

// Symbols returns those of the element-wise operations, such as "+" and "⊙", that take n as it is or rearranged.
func Symbols(n *gorgonia.Node) (symbols []string) {
	for _, u := range users(n) {
		switch kind(u) {
		case "reshapeOp", "repeatOp", "transposeOp", "sliceOp", "concatOp", "dtConvOp":
			symbols = append(symbols, Symbols(u)...)
		case "elemBinOp":
			symbols = append(symbols, symbol(u))
		}
	}
	slices.Sort(symbols)
	return slices.Compact(symbols)
}

// HasFloat64 reports whether any node of g has that type.
func HasFloat64(g *gorgonia.ExprGraph) bool {
	return slices.ContainsFunc(g.AllNodes(), func(n *gorgonia.Node) bool {
		return n.Type() != nil && n.Dtype() == gorgonia.Float64
	})
}

// HasOwnOps reports whether g has an operation that is not one of Gyre's. A constant is none.
func HasOwnOps(g *gorgonia.ExprGraph) bool {
	return slices.ContainsFunc(g.AllNodes(), func(n *gorgonia.Node) bool {
		return n.Op() != nil && ops.Of(n) == nil && kind(n) != "constantScalar"
	})
}

func symbol(n *gorgonia.Node) string {
	s, _, _ := strings.Cut(n.Op().String(), " ")
	return s
}
