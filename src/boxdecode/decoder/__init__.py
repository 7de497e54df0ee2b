"""`Decoder`: from what a runtime returned to `Detections`, for any number of threads."""
