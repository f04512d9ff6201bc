// The one copy of stb's decoders, for JPEG, PNG and zip archives.
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
// A damaged file can leave parts of a table or an image unwritten.
#define STBI_MALLOC(size) calloc(1, size)
#define STBI_REALLOC realloc
#define STBI_FREE free
#ifndef __clang_analyzer__
#include <mended/stb_image.h>
#endif
