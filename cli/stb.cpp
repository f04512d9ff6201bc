// The one copy of stb's decoders, for JPEG, PNG and zip archives.
#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_JPEG
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#ifndef __clang_analyzer__
#include <stb/stb_image.h>
#endif
