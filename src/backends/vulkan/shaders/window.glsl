// Walking the window of a convolution or a pooling. The shader first defines WINDOW as its Sliding.

// Where the first tap of a result's window lies, perhaps in the padding. The fourth component is its image's first pixel.
ivec4 window_origin(int x, int row) {
  const int y = take(row, WINDOW.result.y);
  const int z = take(row, WINDOW.result.x);
  return ivec4(ivec3(z, y, x) * WINDOW.stride.xyz - WINDOW.pad_begin.xyz,
               row * WINDOW.image.x * WINDOW.image.y * WINDOW.image.z);
}

ivec4 window_origin(int pixel) {
  const int x = take(pixel, WINDOW.result.z);
  return window_origin(x, pixel);
}

// How far a tap lies from the first.
ivec3 tap_distance(int tap) {
  const int x = take(tap, WINDOW.size.z);
  const int y = take(tap, WINDOW.size.y);
  return ivec3(tap, y, x) * WINDOW.dilation.xyz;
}

// The offset of a pixel's first channel, or a negative number for the padding.
int pixel_offset(ivec4 origin, ivec3 distance) {
  const ivec3 at = origin.xyz + distance;
  const int pixel = origin.w + (at.x * WINDOW.image.y + at.y) * WINDOW.image.z + at.z;
  return all(lessThan(uvec3(at), uvec3(WINDOW.image.xyz))) ? pixel * WINDOW.image.w : -1;
}
