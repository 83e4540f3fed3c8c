"""The base classes by which a collate_fn of iter_torch_batches chooses the format of its batches."""


class CollateFn:
    _batch_format = "numpy"


class NumpyBatchCollateFn(CollateFn):
    pass


class PandasBatchCollateFn(CollateFn):
    _batch_format = "pandas"


class ArrowBatchCollateFn(CollateFn):
    _batch_format = "pyarrow"
