"""Readers that turn YOLO, COCO and VOC files into one `Dataset`."""
