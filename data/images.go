package data

// ImageSpec says that the rows are images to classify: a folder for each class of PNG or JPEG files,
// Parquet with a column of such files' contents, IDX files, or CIFAR-10's binary files. [Spec].Label
// names Parquet's column of labels, and is "label" by default.
type ImageSpec struct {
	// Column names Parquet's column of images. By default it is the only binary one.
	Column string
	// Height and Width are what every image is stretched to. If both are 0 they are the commonest size
	// among the first images, shrunk to at most 64 on the longer side.
	Height, Width int
	// Crop pads a training image with so many black pixels on each side, and cuts its own size out of
	// that at random. Flip mirrors it, left to right, half of the time. Both are drawn again each
	// epoch, from the [Order]'s seed.
	Crop int
	Flip bool
}
