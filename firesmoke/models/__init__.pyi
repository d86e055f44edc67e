from .description import Description as Description
from .network import Network as Network
from .network import build_model as build_model
