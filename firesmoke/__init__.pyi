from .detections import Detections as Detections
from .errors import InputError as InputError
from .inference.detector import Detector as Detector
from .registry import register as register
