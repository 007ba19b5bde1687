#include "examples.hpp"

#include <sstream>

namespace tenon::test {
namespace {

// Operators joined by "|" share the rest of the line.
constexpr std::pair<const char*, const char*> kExampleLines[] = {
    {"Acos|Acosh|Asin|Asinh|Atan|Atanh|Ceil|Cos|Cosh|Erf|Exp|Floor|Log|Mish [2,3]", "[2,3]"},
    {"Reciprocal|Round|Sigmoid|Sin|Sinh|Softplus|Softsign|Sqrt|Tan|Tanh []", "[]"},
    {"Celu|Elu|ThresholdedRelu|LeakyRelu|Selu|HardSigmoid|Swish [2,3] alpha=0.5", "[2,3]"},
    {"Gelu|HardSwish|Identity|Shrink [2,3]", "[2,3]"},
    {"Gelu [2,3] approximate=tanh", "[2,3]"},
    {"Abs|Sign|Neg|Relu|BitwiseNot int32[4]", "int32[4]"},
    {"Not bool[0,2]", "bool[0,2]"},
    {"IsNaN|IsInf float16[3]", "bool[3]"},
    {"PRelu [2,3,4] [3,1]", "[2,3,4]"},
    {"Clip [2,3] _ []", "[2,3]"},
    {"Add|Sub|Mul|Div|Pow [2,1,4] [3,1]", "[2,3,4]"},
    {"Add [0,1] [1,3]", "[0,3]"},
    {"Mod|BitwiseAnd|BitwiseOr|BitwiseXor int32[] int32[3]", "int32[3]"},
    {"BitShift uint8[2] uint8[2] direction=LEFT", "uint8[2]"},
    {"And|Or|Xor bool[2,1] bool[3]", "bool[2,3]"},
    {"Equal|Greater|GreaterOrEqual|Less|LessOrEqual [2,1] [3]", "bool[2,3]"},
    {"Max|Min|Mean|Sum [2,1,1] [3,1] [4]", "[2,3,4]"},
    {"Where bool[2,1] int8[3] int8[]", "int8[2,3]"},
    {"Cast [2] to=7", "int64[2]"},
    {"CastLike [2] float16[5,5]", "float16[2]"},
    {"BitCast [2] to=6", "int32[2]"},
    {"Dropout [2,3] []{0.5} bool[]{0} outputs=2", "[2,3] bool[2,3]"},

    {"Reshape [2,3,4] {0,-1}", "[2,12]"},
    {"Reshape [0,3] {3,0} allowzero=1", "[3,0]"},
    {"Reshape [1,1] {}", "[]"},
    {"Flatten [2,3,4] axis=-1", "[6,4]"},
    {"Flatten [2,3,4] axis=3", "[24,1]"},
    {"Flatten [] axis=0", "[1,1]"},
    {"Squeeze [1,3,1]", "[3]"},
    {"Squeeze [1,3,1] {-1}", "[1,3]"},
    {"Unsqueeze [2,3] {-1,0}", "[1,2,3,1]"},
    {"Transpose [2,3,4]", "[4,3,2]"},
    {"Transpose [2,3,4] perm=1,2,0", "[3,4,2]"},
    {"Concat [2,3] [2,0] [2,4] axis=-1", "[2,7]"},
    {"Split [7,2] num_outputs=3 outputs=3", "[3,2] [3,2] [1,2]"},
    {"Split [2,5] {0,5} axis=1 outputs=2", "[2,0] [2,5]"},
    {"Slice [10,4] {1} {9223372036854775807} {0} {4}", "[3,4]"},
    {"Slice [10,4] {-1} {-9223372036854775808} {-1} {-1}", "[10,4]"},
    {"Slice [10] {5} {-100} {0} {-9223372036854775808}", "[1]"},
    {"Slice [10,4] {3,0} {2,-1}", "[0,3]"},
    {"Expand [3,1] {2,1,4}", "[2,3,4]"},
    {"Tile [2,3] {2,0}", "[4,0]"},
    {"Tile [2,3] {2,3}", "[4,9]"},
    {"Pad [2,3] {1,-1,0,2} []", "[3,4]"},
    {"Pad [2,3] {1,2} _ {-1} mode=reflect", "[2,6]"},
    {"CenterCropPad [5,2,3] {2,5} axes=0,-2", "[2,5,3]"},
    {"DepthToSpace [1,8,2,3] blocksize=2 mode=CRD", "[1,2,4,6]"},
    {"SpaceToDepth [1,2,4,6] blocksize=2", "[1,8,2,3]"},

    {"StringConcat string[2,1] string[3]", "string[2,3]"},
    {"StringSplit string[2] outputs=2", "string[2,?] int64[2]"},
    {"StringNormalizer string[1,4] case_change_action=LOWER", "string[1,4]"},
    {"StringNormalizer string[4] stopwords=a,the", "string[?]"},
    {"RegexFullMatch string[2,3] pattern=a+", "bool[2,3]"},
    {"com.microsoft::Tokenizer string[2] mark=0 mincharnum=1 pad_value=# tokenexp=.",
     "string[2,?]"},
    {"TfIdfVectorizer int64[2,5] mode=TF min_gram_length=1 max_gram_length=1 max_skip_count=0 "
     "pool_int64s=4,5 ngram_counts=0 ngram_indexes=6,0",
     "[2,7]"},
    {"ai.onnx.ml::TreeEnsembleRegressor [5,3] n_targets=2", "[5,2]"},
    {"ai.onnx.ml::TreeEnsembleClassifier [3] classlabels_strings=a,b outputs=2", "string[1] [1,2]"},
    {"ai.onnx.ml::TreeEnsemble float64[5,3] n_targets=2 tree_roots=0 nodes_featureids=0 "
     "nodes_modes=uint8{0} nodes_splits=float64{1} nodes_truenodeids=0 nodes_trueleafs=1 "
     "nodes_falsenodeids=0 nodes_falseleafs=1 leaf_targetids=0 leaf_weights=float64{1}",
     "float64[5,2]"},
    {"ai.onnx.ml::LinearClassifier [5,2] coefficients=1,2 classlabels_ints=0,1 outputs=2",
     "int64[5] [5,2]"},
    {"ai.onnx.ml::LinearRegressor int64[5,2] coefficients=1,2", "[5,1]"},
    {"ai.onnx.ml::SVMClassifier [5,1] classlabels_ints=0,1 vectors_per_class=1,1 "
     "support_vectors=1,2 coefficients=1,-1 rho=0 outputs=2",
     "int64[5] [5,2]"},
    {"ai.onnx.ml::SVMRegressor [5,2] coefficients=1,2 rho=0", "[5,1]"},
    {"ai.onnx.ml::Scaler|ai.onnx.ml::Normalizer|ai.onnx.ml::Binarizer [5,2]", "[5,2]"},
    {"ai.onnx.ml::Imputer int64[5,2] imputed_value_int64s=1,2", "int64[5,2]"},
    {"ai.onnx.ml::ArrayFeatureExtractor string[3] int64[2,2]", "string[1,4]"},
    {"ai.onnx.ml::FeatureVectorizer [5,2] [5,1] inputdimensions=2,3", "[5,5]"},
    {"ai.onnx.ml::OneHotEncoder string[5,1] cats_strings=a,b,c", "[5,1,3]"},
    {"ai.onnx.ml::CategoryMapper int64[5] cats_strings=a cats_int64s=1", "string[5]"},
    {"ai.onnx.ml::LabelEncoder string[5] keys_strings=a values_floats=1", "[5]"},

    {"Gather [2,3,4] int32[5,6] axis=1", "[2,5,6,4]"},
    {"Gather [3] int64[]", "[]"},
    {"GatherElements [3,4] int64[2,7] axis=-1", "[2,7]"},
    {"GatherND [2,3,4] int64[2,5,1] batch_dims=1", "[2,5,4]"},
    {"ScatterElements [3,4] int64[2,4] [2,4] reduction=add", "[3,4]"},
    {"ScatterND [2,3,4] int64[5,2] [5,4]", "[2,3,4]"},
    {"TensorScatter [2,3,8,4] [2,3,5,4] int64[2]", "[2,3,8,4]"},
    {"ReverseSequence [4,3,2] int64[3]", "[4,3,2]"},
    {"Trilu [2,3,4] int64[]", "[2,3,4]"},
    {"OneHot int64[2,3] []{5} int32[2] axis=1", "int32[2,5,3]"},
    {"NonZero [2,3]", "int64[2,?]"},
    {"Compress [2,3] bool[3] axis=-1", "[2,?]"},
    {"Compress [2,3] bool[5]", "[?]"},
    {"Unique [2,3] outputs=4", "[?] int64[?] int64[6] int64[?]"},
    {"Unique [2,3] axis=1 outputs=3", "[2,?] int64[?] int64[3]"},

    {"Shape [2,3,4] start=-2 end=9", "int64[2]"},
    {"Shape [2,3,4] start=2 end=1", "int64[0]"},
    {"Size [2,3]", "int64[]"},
    {"ConstantOfShape {2,3} value=int8{4}", "int8[2,3]"},
    {"ConstantOfShape {}", "[]"},
    {"EyeLike int32[2,3] k=1 dtype=1", "[2,3]"},
    {"Range int64[]{10} int64[]{3} int64[]{-3}", "int64[3]"},
    {"Range []{0} []{1} []{0.01}", "[101]"},
    {"Range []{0} []{1} []{0.1}", "[10]"},
    {"Range []{5} []{1} []{1}", "[0]"},

    {"ReduceL1|ReduceL2|ReduceLogSum|ReduceLogSumExp|ReduceMax [2,3,4] {-1,0}", "[1,3,1]"},
    {"ReduceMean|ReduceMin|ReduceProd|ReduceSumSquare [2,3] keepdims=0", "[]"},
    {"ReduceSum [2,3] {} noop_with_empty_axes=1", "[2,3]"},
    {"ReduceSum [2,0] {1} keepdims=0", "[2]"},
    {"ArgMax|ArgMin [2,3] axis=-1 keepdims=0", "int64[2]"},
    {"TopK [2,5] {3} outputs=2", "[2,3] int64[2,3]"},
    {"CumSum|CumProd [2,3] int32[]{-1}", "[2,3]"},
    {"Softmax|LogSoftmax|Hardmax [2,3,4] axis=1", "[2,3,4]"},
    {"NegativeLogLikelihoodLoss [2,3,4] int64[2,4] [3] reduction=none", "[2,4]"},
    {"SoftmaxCrossEntropyLoss [2,3] int32[2] outputs=2", "[] [2,3]"},

    {"MatMul [5,1,2,3] [6,3,4]", "[5,6,2,4]"},
    {"MatMul [3] [5,3,4]", "[5,4]"},
    {"MatMul [5,2,3] [3]", "[5,2]"},
    {"MatMul [3] [3]", "[]"},
    {"Gemm [3,2] [4,3] [4] transA=1 transB=1 alpha=0.5 beta=2", "[2,4]"},
    {"Einsum [5,2,3] [3,4] equation=...ij,jk", "[5,2,4]"},
    {"Einsum [2,3] equation=ba", "[3,2]"},
    {"Einsum [5,3,3] [1,4] equation=bii,bk->kb", "[4,5]"},
    {"Det [5,3,3]", "[5]"},

    {"Conv [1,4,9,8] [6,2,3,2] [6] group=2 strides=2,1 dilations=1,3 pads=1,0,2,0", "[1,6,5,5]"},
    {"Conv [2,1,7] [3,1,4] strides=2 auto_pad=SAME_LOWER", "[2,3,4]"},
    {"Conv [0,2,4,4,4] [3,2,2,2,2] auto_pad=VALID", "[0,3,3,3,3]"},
    {"ConvTranspose [1,4,3] [4,3,3] [6] group=2 strides=2 pads=1,0 output_padding=1", "[1,6,7]"},
    {"ConvTranspose [1,1,3,3] [1,2,3,3] strides=3,2 output_shape=10,6", "[1,2,10,6]"},
    {"ConvTranspose [1,1,3] [1,2,3] strides=2 auto_pad=SAME_UPPER", "[1,2,6]"},
    {"DeformConv [1,2,4,4] [3,2,2,2] [1,16,3,3] [3] [1,8,3,3] offset_group=2", "[1,3,3,3]"},
    {"MaxPool [1,2,5] kernel_shape=2 strides=2 ceil_mode=1 outputs=2", "[1,2,3] int64[1,2,3]"},
    {"AveragePool [1,1,2] kernel_shape=3 strides=3 pads=1,1 ceil_mode=1", "[1,1,1]"},
    {"LpPool [1,2,7,7] kernel_shape=2,2 dilations=2,3 p=3", "[1,2,5,4]"},
    {"GlobalAveragePool|GlobalMaxPool|GlobalLpPool [2,3,4,5]", "[2,3,1,1]"},
    {"MaxUnpool [1,1,2,2] int64[1,1,2,2] kernel_shape=2,2 strides=2,2", "[1,1,4,4]"},
    {"MaxUnpool [1,1,2] int64[1,1,2] {1,1,5} kernel_shape=2 strides=2", "[1,1,5]"},
    {"Col2Im [1,8,12] {4,5} {2,2}", "[1,2,4,5]"},

    {"BatchNormalization [2,3,4] [3] [3] [3] [3] training_mode=1 outputs=3", "[2,3,4] [3] [3]"},
    {"LayerNormalization [2,3,4] [3,4] [4] axis=1 outputs=3", "[2,3,4] [2,1,1] [2,1,1]"},
    {"RMSNormalization [2,3,4] [4]", "[2,3,4]"},
    {"InstanceNormalization [2,3,4] [3] [3]", "[2,3,4]"},
    {"GroupNormalization [2,6,4] [6] [6] num_groups=3", "[2,6,4]"},
    {"MeanVarianceNormalization|LpNormalization [2,3,4,5]", "[2,3,4,5]"},
    {"LRN [2,3,4,5] size=3", "[2,3,4,5]"},

    {"Attention [2,6,3,4] [2,2,5,4] [2,2,5,7] [3,5]", "[2,6,3,7]"},
    {"Attention [2,3,8] [2,5,8] [2,5,6] bool[2,1,1,5] q_num_heads=2 kv_num_heads=2 is_causal=1",
     "[2,3,6]"},
    {"Attention [1,2,3,4] [1,2,3,4] [1,2,3,6] _ [1,2,5,4] [1,2,5,6] softcap=2 outputs=4",
     "[1,2,3,6] [1,2,8,4] [1,2,8,6] [1,2,3,8]"},
    {"Attention [2,1,3,4] [2,1,5,4] [2,1,5,4] [3,2] _ _ int64[2] left_window_size=1", "[2,1,3,4]"},
    {"RotaryEmbedding [2,5,3,8] [9,4] [9,4] int64[2,3]", "[2,5,3,8]"},
    {"RotaryEmbedding [2,3,16] [2,3,2] [2,3,2] num_heads=2 rotary_embedding_dim=4 "
     "interleaved=1",
     "[2,3,16]"},

    {"RNN [5,2,3] [1,4,3] [1,4,4] [1,8] outputs=2", "[5,1,2,4] [1,2,4]"},
    {"GRU [2,5,3] [2,12,3] [2,12,4] direction=bidirectional layout=1 outputs=2",
     "[2,5,2,4] [2,2,4]"},
    {"LSTM [5,2,3] [1,16,3] [1,16,4] _ int32[2] [1,2,4] [1,2,4] [1,12] outputs=3",
     "[5,1,2,4] [1,2,4] [1,2,4]"},
    {"CausalConvWithState [2,3,5] [3,1,4] [3] activation=silu outputs=2", "[2,3,5] [2,3,3]"},
    {"LinearAttention [2,3,8] [2,3,4] [2,3,5] _ [2,3,4] [2,3,1] q_num_heads=2 kv_num_heads=1 "
     "outputs=2",
     "[2,3,10] [2,1,4,5]"},

    {"Resize [1,2,10,5] _ float32{1,1,0.7,2.5} mode=linear", "[1,2,7,12]"},
    {"Resize [2,4,6] float32{} float32{} {3,3} axes=1,-1 keep_aspect_ratio_policy=not_larger",
     "[2,2,3]"},
    {"Resize [4,5] [4] _ {3,3} coordinate_transformation_mode=tf_crop_and_resize", "[3,3]"},
    {"GridSample [1,3,4,5] [1,6,7,2]", "[1,3,6,7]"},
    {"AffineGrid [2,3,4] {2,1,3,4,5}", "[2,3,4,5,3]"},
    {"MaxRoiPool [2,3,8,8] [1,5]{1,0,2,5,9} pooled_shape=2,3", "[1,3,2,3]"},
    {"RoiAlign [2,3,8,8] [5,4] int64[5] output_height=2 sampling_ratio=2", "[5,3,2,1]"},
    {"NonMaxSuppression [1,6,4] [1,2,6] {3} float32{0.5}", "int64[?,3]"},

    {"DFT [2,10,1] onesided=1", "[2,6,2]"},
    {"DFT [2,6,2] onesided=1 inverse=1", "[2,10,1]"},
    {"DFT [5,3,2] int64[]{8} int64[]{0}", "[8,3,2]"},
    {"STFT [1,20,1] int64[]{3} [8]", "[1,5,5,2]"},
    {"STFT [2,20] int64[]{3} [8]", "[2,5,5,2]"},
    {"BlackmanWindow|HammingWindow|HannWindow int32[]{7} output_datatype=11", "float64[7]"},
    {"MelWeightMatrix int32[]{4} int32[]{16} int32[]{8000} []{0} []{4000}", "[9,4]"},

    {"QuantizeLinear [4] []", "uint8[4]"},
    {"QuantizeLinear [2,5] [2,3] int8[2,3] block_size=2", "int8[2,5]"},
    {"DequantizeLinear int8[2,3] float16[2] axis=0", "float16[2,3]"},
    {"DynamicQuantizeLinear [2,3] outputs=3", "uint8[2,3] [] uint8[]"},
    {"ConvInteger uint8[1,2,4] int8[3,2,2] uint8[] int8[3]", "int32[1,3,3]"},
    {"QLinearConv uint8[1,2,4] [] uint8[] int8[3,2,2] [3] int8[3] [] int8[] int32[3]",
     "int8[1,3,3]"},
    {"MatMulInteger uint8[2,3] int8[3,4] uint8[2] int8[4]", "int32[2,4]"},
    {"QLinearMatMul uint8[5,2,3] [5,2,1] uint8[5,2,1] int8[3,4] [4] int8[4] [] uint8[]",
     "uint8[5,2,4]"},

    {"com.microsoft::Gelu|com.microsoft::QuickGelu [2,3]", "[2,3]"},
    {"com.microsoft::BiasGelu|com.microsoft::FastGelu [2,3] [3]", "[2,3]"},
    {"com.microsoft::FusedMatMul [3,5,2] [5,4,3] transA=1 transBatchA=1 transB=1 alpha=2",
     "[5,2,4]"},
    {"com.microsoft::FusedConv [1,2,4] [3,2,2] _ [1,3,3] activation=Clip activation_params=0,6",
     "[1,3,3]"},
    {"com.microsoft::FusedGemm [2,3] [3,4] activation=LeakyRelu activation_alpha=0.1", "[2,4]"},
    {"com.microsoft::SkipLayerNormalization [2,3,4] [3,4] [4] [4] [4]", "[2,3,4]"},
    {"com.microsoft::SkipSimplifiedLayerNormalization [2,3,4] [2,3,4] [4]", "[2,3,4]"},
    {"com.microsoft::EmbedLayerNormalization int32[2,3] int32[2,3] [9,4] [5,4] [2,4] [4] [4] "
     "int32[2,3] outputs=3",
     "[2,3,4] int32[2] [2,3,4]"},
    {"com.microsoft::Attention [2,3,5] [5,14] [14] int32[2] num_heads=2 qkv_hidden_sizes=4,4,6",
     "[2,3,6]"},
    {"com.microsoft::Attention [1,3,5] [5,12] _ int32[1,9] [2,1,2,6,2] num_heads=2 "
     "unidirectional=1 outputs=2",
     "[1,3,4] [2,1,2,9,2]"},
    {"com.microsoft::MultiHeadAttention [2,3,4] [2,5,4] [2,5,6] [14] int32[2,5] num_heads=2 "
     "outputs=3",
     "[2,3,6] [2,2,5,2] [2,2,5,3]"},
    {"com.microsoft::DynamicQuantizeMatMul [2,5,3] int8[3,4] [4] int8[4] [4]", "[2,5,4]"},
    {"com.microsoft::DynamicQuantizeMatMul [5,3] int8[3] []", "[5]"},
    {"com.microsoft::MatMulIntegerToFloat uint8[5,3] int8[3,4] [] [1] uint8[] _ [4]", "[5,4]"},
    {"com.microsoft::DynamicQuantizeLSTM [5,2,3] int8[1,3,8] int8[1,2,8] [1,16] _ _ _ _ [1] "
     "int8[1] "
     "[1,8] int8[1,8] outputs=3",
     "[5,1,2,2] [1,2,2] [1,2,2]"},
    {"com.microsoft::QAttention uint8[1,3,5] int8[5,12] [12] [] [12] int32[1,9] uint8[] int8[12] "
     "[2,1,2,6,2] num_heads=2 outputs=2",
     "[1,3,4] [2,1,2,9,2]"},
    {"com.microsoft::QEmbedLayerNormalization int32[2,3] int32[2,3] uint8[9,4] uint8[5,4] "
     "uint8[2,4] "
     "uint8[4] uint8[4] int32[2,3] [] [] [] [] [] uint8[] uint8[] uint8[] uint8[] uint8[] "
     "outputs=2",
     "[2,3,4] int32[2]"},
    {"Concat [0,0] [2,3] [0] axis=0", "[2,3]"},
    {"AveragePool [1,2,2] kernel_shape=3", "[1,2,0]"},
    {"ConvTranspose [1,2,3,3] [2,2,2,2] [2] strides=4,5 auto_pad=SAME_UPPER", "[1,2,12,15]"},
    {"tenon::ConvTranspose [1,1,3] [1,1,2] strides=4 margins=1", "[1,1,11]"},
    {"LayerNormalization|tenon::LayerNormalization float16[2,8] [8] [8]", "[2,8]"},
    {"Attention [1,1,2,4] [1,1,3,4] [1,1,3,4] [2,3] mask_hides=1", "[1,1,2,4]"},
    {"RandomNormal|RandomUniform shape=2,3 dtype=11", "float64[2,3]"},
    {"RandomNormalLike|RandomUniformLike|Bernoulli [2,3] seed=4", "[2,3]"},
    {"Multinomial [2,3] sample_size=5", "int32[2,5]"},
    {"com.microsoft::QLinearAdd|com.microsoft::QLinearMul uint8[2,3] [] uint8[] uint8[3] [] _ [1]",
     "uint8[2,3]"},
    {"com.microsoft::QLinearSigmoid|com.microsoft::QLinearLeakyRelu uint8[2,3] [] uint8[] [] "
     "uint8[]",
     "uint8[2,3]"},
    {"com.microsoft::QLinearSoftmax uint8[2,3] [] uint8[] [] uint8[] axis=0 opset=11",
     "uint8[2,3]"},
    {"com.microsoft::QLinearReduceMean uint8[2,3] [] uint8[] [] uint8[] axes=-1 keepdims=0",
     "uint8[2]"},
    {"com.microsoft::QLinearGlobalAveragePool int8[1,4,5,3] [] int8[] [] int8[] channels_last=1",
     "int8[1,1,1,3]"},
    {"com.microsoft::QLinearAveragePool int8[1,4,5,3] [] int8[] [] int8[] kernel_shape=2,2 "
     "channels_last=1",
     "int8[1,3,4,3]"},
    {"com.microsoft::QLinearWhere bool[3] uint8[2,3] [] uint8[] uint8[2,3] [] uint8[] [] uint8[]",
     "uint8[2,3]"},
    {"com.microsoft::QLinearConcat [] uint8[] uint8[2,3] [] uint8[] uint8[2,1] [] uint8[] axis=1",
     "uint8[2,4]"},
    {"com.microsoft::QLinearConv uint8[1,5,2] [] uint8[] int8[4,2,3] [4] int8[4] [] uint8[] "
     "channels_last=1",
     "uint8[1,3,4]"},
    {"com.microsoft::QGemm uint8[2,3] [] uint8[] int8[4,3] [4] int8[4] int32[4] [] uint8[] "
     "transB=1",
     "uint8[2,4]"},
    {"com.microsoft::QGemm uint8[2,3] [] uint8[] int8[3,4] [] int8[] alpha=2", "[2,4]"},
    {"com.microsoft::MatMulNBits [2,3,20] uint8[5,2,8] [5,2] uint8[5,1] _ [5] K=20 N=5 "
     "block_size=16",
     "[2,3,5]"},
    {"com.microsoft::MatMulNBits [3,16] uint8[1,1,8]{1,50,99,120,7,255,33,200} [1] K=16 N=1 "
     "block_size=16",
     "[3,1]"},
    {"com.microsoft::GatherBlockQuantized uint8[5,16] int64[2,3] [5,2] uint8[5,1] block_size=16",
     "[2,3,32]"},
    {"com.microsoft::GroupQueryAttention [2,2,16] [2,2,8] [2,2,8] [2,2,3,4] [2,2,3,4] int32{4,2} "
     "int32{5} [6,1] [6,1] num_heads=4 kv_num_heads=2 do_rotary=1 local_window_size=2 softcap=2 "
     "outputs=3",
     "[2,2,16] [2,2,5,4] [2,2,5,4]"},
    {"com.microsoft::GroupQueryAttention [2,3,8] _ _ _ _ int32{2,1} int32{3} num_heads=2 "
     "kv_num_heads=1 outputs=3",
     "[2,3,4] [2,1,3,2] [2,1,3,2]"},
    {"com.microsoft::RotaryEmbedding [2,3,8] {1} [5,2] [5,2]", "[2,3,8]"},
    {"com.microsoft::GridSample [1,2,4,5] [1,3,3,2] mode=bicubic", "[1,2,3,3]"},
    {"com.microsoft::Trilu|com.microsoft::Inverse [2,3,3]", "[2,3,3]"},
    {"com.microsoft::GatherND [2,3] int64[4,1]", "[4,3]"},
    {"com.microsoft::ExpandDims [2,3] int32{-1}", "[2,3,1]"},
    {"com.microsoft::CDist [2,3] [4,3] metric=euclidean", "[2,4]"},
    {"com.microsoft::MatMulInteger16 int16[2,3] uint16[3,4]", "int32[2,4]"},
    {"com.microsoft::TransposeMatMul [3,2] [3,4] transA=1", "[2,4]"},
};

}  // namespace

std::vector<Example> operator_examples() {
  std::vector<Example> examples;
  for (const auto& [node, outputs] : kExampleLines) {
    const std::string line = node;
    const size_t space = line.find(' ');
    std::istringstream names(line.substr(0, space));
    for (std::string name; std::getline(names, name, '|');) {
      examples.push_back({name + line.substr(space), outputs});
    }
  }
  return examples;
}

}  // namespace tenon::test
