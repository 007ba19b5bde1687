from tenon._ort.environment import API_VERSION

package_name = "onnxruntime"
__version__ = API_VERSION
