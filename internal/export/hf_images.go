package export

import (
	"cmp"
	"maps"

	"github.com/gyre/gyre/data"
	"github.com/gyre/gyre/internal/base/fault"
)

// cropShare returns a crop_pct from which Python computes the whole side, although it rounds down.
func cropShare(crop, whole int) float64 {
	if share := float64(crop) / float64(whole); int(float64(crop)/share) == whole {
		return share
	}
	return float64(crop) / (float64(whole) + 0.25)
}

// processorFile describes the run's preprocessing to ConvNext's processor if that can do it, and otherwise to ViT's.
func processorFile(p *data.ImagePreprocessing) file {
	const convNextStretches = 384
	config := object{
		"image_processor_type": "ViTImageProcessor", "do_resize": true, "do_rescale": true, "rescale_factor": 1. / 255,
		"do_normalize": true, "image_mean": p.Mean, "image_std": p.Std,
		"resample": map[string]int{"bilinear": 2, "bicubic": 3}[p.Filter],
		"size":     object{"height": cmp.Or(p.ResizeHeight, p.Height), "width": cmp.Or(p.ResizeWidth, p.Width)},
	}
	switch {
	case p.ShorterSide > 0 && p.Height == p.Width && p.Height < convNextStretches:
		config["image_processor_type"], config["size"] = "ConvNextImageProcessor", object{"shortest_edge": p.Height}
		config["crop_pct"] = cropShare(p.Height, p.ShorterSide)
	case p.ShorterSide > 0:
		config["size"] = object{"shortest_edge": p.ShorterSide}
		fallthrough
	case p.ResizeHeight > 0:
		config["do_center_crop"], config["crop_size"] = true, object{"height": p.Height, "width": p.Width}
	}
	return jsonFile("preprocessor_config.json", config)
}

// describeTimm puts the classes and the preprocessing in timm's config.json.
func describeTimm(config object, p *data.ImagePreprocessing, classes []string) error {
	mode, share := "center", cropShare(p.Height, cmp.Or(p.ShorterSide, p.ResizeHeight, p.Height))
	if p.ShorterSide == 0 {
		mode = "squash"
	}
	if mode == "center" && p.Height != p.Width ||
		mode == "squash" && int(float64(p.Width)/share) != cmp.Or(p.ResizeWidth, p.Width) {
		return fault.Inputf("timm cannot crop images to %dx%d as the run did; train with a square image_size, "+
			"or use --format onnx", p.Height, p.Width)
	}
	own := object{}
	if published, ok := config["pretrained_cfg"].(object); ok {
		own = published
	}
	for _, stale := range []string{"test_input_size", "test_crop_pct", "label_offset", "label_names", "label_descriptions"} {
		delete(own, stale)
	}
	maps.Copy(own, object{
		"input_size": []int{3, p.Height, p.Width}, "interpolation": p.Filter, "crop_mode": mode, "crop_pct": share,
		"mean": p.Mean, "std": p.Std, "num_classes": len(classes),
	})
	config["pretrained_cfg"], config["num_classes"], config["label_names"] = own, len(classes), classes
	return nil
}
