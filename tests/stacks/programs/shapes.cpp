namespace shape {
template <typename T> struct Ring {
    __attribute__((noipa)) static T area(T radius) { return radius * radius * 3; }
};
}

extern "C" int root(int radius) { return shape::Ring<int>::area(radius) + 1; }
