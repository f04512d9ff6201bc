// What the shaders and the engine agree on. It is both GLSL and C++, and its structs have the std140 layout in both.
// Offsets and strides count elements.
#ifndef REDPOLL_SHADERS_SHARED_H
#define REDPOLL_SHADERS_SHARED_H

// Of every workgroup. Vulkan guarantees twice as many, and this many fill the subgroups of any GPU.
const int kThreads = 64;

// A shader's bindings. Binding 0 holds its parameters.
const int kResultBinding = 1;  // The only one that is written.
const int kFirstOwnBinding = 2;
const int kFirstChainBinding = 6;  // A shader without a chain has these for its own too.
const int kBindings = 11;

// Its specialization constants.
const int kHalvesId = 0;  // A bit for each binding that holds float16.
const int kQuadsId = 1;
const int kAccessId = 2;
const int kLengthId = 3;
const int kFirstInstructionId = 4;
const int kFirstOwnId = 12;

// Where up to four operands have their elements, as the index of a result runs through its shape. The axes go from the
// innermost outwards, and each component of an offset or a stride belongs to one operand.
const int kNestAxes = 8;
struct Nest {
  ivec4 offsets;
  ivec4 strides[kNestAxes];
  ivec4 extents[kNestAxes / 4];
  int rank;
};

// A chain is the elementwise program that a shader runs on each value before it stores that.
const int kChainOperands = 4;
const int kChainInstructions = 8;

// How a chain reads an operand, in two bits for each.
const int kAbsent = 0;
const int kLikeResult = 1;
const int kByColumn = 2;  // One element for each index of the last axis.
const int kByNest = 3;

// Its registers. An instruction is a function in one byte, and then up to three registers in four bits each.
const int kOwnValue = 0;
const int kFirstOperand = 1;
const int kFirstImmediate = 5;  // Each instruction has two numbers of its own.
const int kFirstComputed = 7;

// The functions. A bool is 0 or 1.
const int kAbs = 1, kNeg = 2, kSign = 3, kClamp = 4, kNot = 5, kFloor = 6, kCeil = 7, kRound = 8, kSqrt = 9;
const int kReciprocal = 10, kExp = 11, kLog = 12, kSin = 13, kCos = 14, kTanh = 15, kErf = 16, kSigmoid = 17;
const int kSoftplus = 18, kSilu = 19, kGelu = 20, kGeluTanh = 21, kHardSigmoid = 22, kHardSwish = 23, kLeakyRelu = 24;
const int kElu = 25, kSoftsign = 26, kAffine = 27, kScaledTanh = 28, kThreshold = 29, kToBool = 30, kToHalf = 31;
const int kCopy = 32, kAdd = 33, kSub = 34, kMul = 35, kDiv = 36, kPow = 37, kMin = 38, kMax = 39, kPRelu = 40;
const int kXor = 41, kEqual = 42, kLess = 43, kLessEqual = 44, kSelect = 45;

// What comes before each shader's own parameters.
struct Common {
  Nest operands;                            // Those of the chain.
  vec4 immediates[kChainInstructions / 2];  // Two for each instruction.
  int columns;                              // The last extent of the result.
  int groups;
};

struct ElementwiseParameters {
  int count;
};

const int kTransposedSide = 32;

// The nest has the source and then the target. For a transpose, it leaves out the two axes that are swapped.
struct CopyParameters {
  Nest nest;
  int count;
  int width;  // How many neighbours a thread copies: 1 or 4.
  int rows;   // The source is dense along the rows, and the target along the columns.
  int columns;
  int source_pitch;
  int target_pitch;
};

// The result is [outer, extent, inner], and a table says where each of the `extent` lies in a slice of the source.
struct LookUpParameters {
  int count;
  int extent;
  int inner;
  int source_pitch;
  int taps;  // For a resize: how many pairs of an offset and a weight each position has.
  float outside;
};

// A window over three spatial axes, of which the first may be padding. The fourth component is the channels.
struct Sliding {
  ivec4 image;
  ivec4 result;
  ivec4 size;
  ivec4 stride;
  ivec4 dilation;
  ivec4 pad_begin;
  ivec4 pad_end;
  int count;  // Of the threads that have work.
};

const int kDepthwisePixels = 4;
const int kMaxPool = 0, kSumPool = 1, kMeanPool = 2, kPaddedMeanPool = 3;

// How the right operand of a product is stored. All from kCodes on are rows along K, and all from kQ8_0 are GGUF's.
const int kReals = 0, kHalfWords = 1, kBFloatWords = 2, kCodes = 3;
const int kQ8_0 = 4, kQ4_0 = 5, kQ4_1 = 6, kQ5_0 = 7, kQ5_1 = 8, kIq4Nl = 9;
const int kQ2K = 10, kQ3K = 11, kQ4K = 12, kQ5K = 13, kQ6K = 14, kIq4Xs = 15;  // These have blocks of 256.

const int kGemmDepth = 16;

// A batch of products of [m, k] and [k, n]. The nest has the two operands, the result, and the result's first column.
struct ProductParameters {
  Nest batch;
  Sliding window;  // For a convolution, whose left operand is the windows of an image.
  int m;
  int n;
  int k;
  int left_row_stride;
  int left_depth_stride;
  int right_depth_stride;
  int right_column_stride;  // In bytes, from kCodes on.
  int result_row_stride;
  int group_channels;
  int scales_per_row;
};

// Lines through a tensor of [outer, extent / run, inner, run], one for each outer and inner index.
struct LineParameters {
  int lines;
  int extent;
  int inner;
  int run;
  int lanes;  // The threads that share a line: a power of two.
  int parts;  // A line may be cut into parts, each of which then counts as a line.
  int part_length;
  float number;  // A norm's epsilon, or what a sum is divided by.
};

// The nest goes through the rows of x, the cosines, the sines and the table of positions.
struct RotaryParameters {
  Nest rows;
  int count;
  int size;
  int pairs;
  int cosine_pitch;
  int sine_pitch;
};

const int kNeighbours = 0, kApart = 1, kApartWithOwnAngles = 2;

// An operand of attention, as [batch, groups, heads, rows, columns]. So many results share each of its matrices.
struct Heads {
  ivec4 strides;  // Along the first three axes. The fourth is the offset.
  ivec4 sharing;
  int row_stride;
  int column_stride;
};

const int kMasks = 4;
const int kNoMask = 0, kAddMask = 1, kKeepMask = 2, kHideMask = 3;
const int kZeroIfHidden = 0, kZeroIfUndefined = 1, kNaNIfUndefined = 2;
const int kTileQueries = 32;
const int kPagePositions = 64;

// The queries that one workgroup serves in each head. A table lists these, and query i sees the keys from `from` + i to
// just before `to` + i, of the first `valid`.
struct Item {
  int batch;
  int first;
  int count;
  int from;
  int to;
  int valid;
  int pages;       // Where the table lists the pages of the sequence.
  int mask_shift;  // The column of a mask that belongs to the first key.
};
const int kItemWords = 8;

struct AttentionParameters {
  Heads queries;
  Heads keys;  // In a cache, the heads lie within a page.
  Heads values;
  Heads masks[kMasks];
  Heads sinks;
  Heads result;
  vec4 fills;
  int first_item;  // Where the table lists them.
  int groups;
  int heads;
  int size;
  int page_stride;
  float scale;
  float cap;
};

// New keys and values, of [batch, heads, tokens, size]. A table has each token's position among those of all pages.
struct AppendParameters {
  Heads keys;
  Heads values;
  int count;
  int first_position;  // Where the table lists them.
  int tokens;
  int heads;
  int key_size;
  int value_size;
};

#endif
