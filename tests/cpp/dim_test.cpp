// The algebra of symbolic extents.
#include <random>

#include "harness.hpp"
#include "ir/usual_size.hpp"

namespace redpoll::test {
namespace {

TEST(Dim, EqualPolynomialsAreOneExpression) {
  DimTable table;
  const Dim n = table.symbol("n");
  const Dim m = table.symbol("m");
  EXPECT_EQ((n + m) * (n - m), n * n - m * m);
  EXPECT_EQ(floor_div(n * m * 12, m * 4), n * 3);
  EXPECT_EQ(floor_div(floor_div(n + 1, 2) + 1, 2), floor_div(n + 3, 4));
  EXPECT_EQ(broadcast(broadcast(n, m), n), broadcast(m, n));
  EXPECT_EQ(less(n, 0), 0);
  EXPECT_EQ(min(n, n + 1), n);
  EXPECT_EQ(to_string(2 * n + 1), "2*n + 1");
}

TEST(Dim, SimplifyingKeepsValuesAndBounds) {
  std::mt19937 engine(1);
  const auto pick = [&](int64_t count) { return static_cast<int64_t>(engine() % count); };
  for (int round = 0; round < 300; ++round) {
    DimTable table;
    const std::array<Dim, 2> symbols{table.symbol(), table.symbol({}, -20, 20)};
    std::vector<std::pair<Dim, int64_t>> pool{{symbols[0], pick(9)}, {symbols[1], pick(41) - 20}};
    while (pool.size() < 14) {
      const int64_t number = pick(11) - 3;
      const auto [x, a] = pool[pick(std::ssize(pool))];
      const auto [y, b] = pick(3) == 0 ? std::pair(Dim(number), number) : pool[pick(std::ssize(pool))];
      const int64_t choice = pick(b == 0 ? 7 : 9);
      if (choice == 0) pool.emplace_back(x + y, a + b);
      if (choice == 1) pool.emplace_back(x - y, a - b);
      if (choice == 2 && std::abs(a * b) < 1000) pool.emplace_back(x * y, a * b);
      if (choice == 3) pool.emplace_back(min(x, y), std::min(a, b));
      if (choice == 4) pool.emplace_back(max(x, y), std::max(a, b));
      if (choice == 5) pool.emplace_back(select(less(x, y), x + 1, y), a < b ? a + 1 : b);
      if (choice == 6) pool.emplace_back(equal(x, y), a == b ? 1 : 0);
      if (choice == 7) pool.emplace_back(floor_div(x, y), div_down(a, b));
      if (choice == 8) pool.emplace_back(ceil_div(x, y), div_up(a, b));
    }
    DimValues values(table);
    values.bind(symbols[0], pool[0].second);
    values.bind(symbols[1], pool[1].second);
    for (const auto& [dim, value] : pool) {
      ASSERT_EQ(values(dim), value) << to_string(dim);
      ASSERT_TRUE(dim.lower() <= value && value <= dim.upper()) << to_string(dim);
    }
  }
}

TEST(Dim, HasAUsualValueIfItsSymbolsDo) {
  DimTable table;
  const Dim height = table.symbol(with_usual_size("height", 224));
  EXPECT_EQ(usual_value(ceil_div(height, 3)), 75);
  EXPECT_EQ(usual_value(height * table.symbol("batch")), std::nullopt);
}

TEST(Dim, OverflowIsAnError) {
  DimTable table;
  const Dim n = table.symbol();
  const Dim square = n * n;
  DimValues values(table);
  values.bind(n, int64_t{1} << 40);
  EXPECT_THROW(values(square), LimitError);
}

}  // namespace
}  // namespace redpoll::test
