"""The path by which Ray's guides import DataParallelTrainer."""
