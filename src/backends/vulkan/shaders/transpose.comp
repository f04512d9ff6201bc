// A copy that turns tiles in shared memory, so that neighbouring threads both read and write neighbouring elements.
#version 450
#define PARAMETERS CopyParameters
#include "common.glsl"

REALS(kFirstOwnBinding, source)
LOCATOR(locate, p.nest)

shared float tile[kTransposedSide][kTransposedSide + 1];  // The padding spreads a column over the memory banks.

void run(int group) {
  const int first_column = take(group, quotient_up(p.columns, kTransposedSide)) * kTransposedSide;
  const int first_row = take(group, quotient_up(p.rows, kTransposedSide)) * kTransposedSide;
  const int rows = min(p.rows - first_row, kTransposedSide);
  const int columns = min(p.columns - first_column, kTransposedSide);
  const ivec4 at = locate(group);
  const int near = THREAD % kTransposedSide;
  const int step = kThreads / kTransposedSide;
  for (int column = THREAD / kTransposedSide; column < columns && near < rows; column += step)
    tile[column][near] = source(at.x + (first_column + column) * p.source_pitch + first_row + near);
  barrier();
  for (int row = THREAD / kTransposedSide; row < rows && near < columns; row += step)
    store(at.y + (first_row + row) * p.target_pitch + first_column + near, tile[near][row]);
}
