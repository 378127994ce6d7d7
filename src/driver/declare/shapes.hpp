// Patterns for the C types that a Rust type may stand for. `const` is no part of the ABI.
#include <cstddef>
#include <cstdio>
#include <type_traits>

template <class Shape, class T> constexpr bool matches = Shape::template test<std::remove_cv_t<T>>();

template <class Expected> struct Exactly {
    template <class T> static constexpr bool test() { return std::is_same_v<T, Expected>; }
};

// The sign of an enum, or of a plain `char`, is the compiler's choice.
template <size_t Size, bool Sign> struct Integer {
    template <class T> static constexpr bool test() {
        if constexpr (std::is_enum_v<T> || std::is_same_v<T, char>) return sizeof(T) == Size;
        else if constexpr (std::is_integral_v<T>) return sizeof(T) == Size && std::is_signed_v<T> == Sign;
        else return false;
    }
};
template <size_t Size> using Signed = Integer<Size, true>;
template <size_t Size> using Unsigned = Integer<Size, false>;

// What a handle points at.
struct Opaque {
    template <class T> static constexpr bool test() { return std::is_void_v<T> || std::is_class_v<T>; }
};

template <class To> struct Pointer {
    template <class T> static constexpr bool test() {
        if constexpr (std::is_pointer_v<T>) return matches<To, std::remove_pointer_t<T>>;
        else return false;
    }
};

template <class Of, size_t Length> struct Array {
    template <class T> static constexpr bool test() {
        return std::extent_v<T> == Length && matches<Of, std::remove_extent_t<T>>;
    }
};

template <class A, class B> struct Either {
    template <class T> static constexpr bool test() { return matches<A, T> || matches<B, T>; }
};

template <class Result, class... Params> struct Function {
    template <class R, class... P> static constexpr bool same(R (*)(P...)) {
        if constexpr (sizeof...(P) == sizeof...(Params)) return matches<Result, R> && (matches<Params, P> && ...);
        else return false;
    }
    template <class T> static constexpr bool test() {
        if constexpr (std::is_function_v<T>) return same((T *)nullptr);
        else return false;
    }
};

static int differences;

template <class T> void compare(const char *name, T header, unsigned long long declared) {
    if ((unsigned long long)header == declared) return;
    differences++;
    fprintf(stderr, "%s differs: %lld in the header, %lld in Rust\n", name, (long long)header, (long long)declared);
}
