from tenon import *
from tenon import IOBinding, SessionOptions
from tenon._ort.errors import CLASSES

SessionIOBinding = IOBinding
OrtValueVector = list
get_default_session_options = SessionOptions
globals().update(CLASSES)
del CLASSES
