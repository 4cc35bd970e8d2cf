// Has the library instantiate templates whose mangled names are hard to read.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <deque>
#include <memory>
#include <ranges>
#include <string>
#include <variant>

struct Parcel {
    int weight;
    bool operator<(const Parcel &other) const { return weight < other.weight; }
};

template <typename T> struct Limits { static constexpr bool is_small = true; };
template <bool> struct Tag {};
template <typename T> void usrD5(T, Tag<Limits<T>::is_small>) {}

int main(int count, char **words) {
    std::deque<Parcel> parcels(count);
    std::sort(parcels.begin(), parcels.end());
    std::swap(parcels[0], parcels[1]);
    usrD5(parcels[0], {});

    std::variant<int, std::string> text = words[0];
    std::visit([](auto &&) {}, text);
    std::from_chars(words[0], words[1], count);
    auto odd = std::views::iota(0, count) | std::views::filter([](int n) { return n & 1; });
    auto wait = std::chrono::duration_cast<std::chrono::hours>(std::chrono::seconds(*odd.begin()));
    return *std::make_unique<int>(wait.count());
}
