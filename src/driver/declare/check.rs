//! Has a C++ compiler compare Rust declarations with a vendor's header.

#![allow(dead_code, reason = "each vendor uses some of these")]

use std::ffi::c_void;
use std::process::Command;

/// A Rust type that crosses to C.
pub(crate) trait CType {
    /// The pattern, from `shapes.hpp`, that the header's type must match.
    fn shape() -> String;
}

pub(crate) fn shape<T: CType>() -> String {
    T::shape()
}

macro_rules! plain_shapes {
    ($($ty:ty => $shape:literal,)*) => {
        $(impl CType for $ty {
            fn shape() -> String {
                $shape.into()
            }
        })*
    };
}

plain_shapes! {
    i8 => "Signed<1>", i16 => "Signed<2>", i32 => "Signed<4>", i64 => "Signed<8>",
    u8 => "Unsigned<1>", u16 => "Unsigned<2>", u32 => "Unsigned<4>", u64 => "Unsigned<8>",
    isize => "Signed<sizeof(void *)>", usize => "Unsigned<sizeof(void *)>",
    f32 => "Exactly<float>", f64 => "Exactly<double>", bool => "Exactly<bool>",
    () => "Exactly<void>", c_void => "Opaque",
}

impl<T: CType> CType for *const T {
    fn shape() -> String {
        format!("Pointer<{}>", T::shape())
    }
}

impl<T: CType> CType for *mut T {
    fn shape() -> String {
        <*const T>::shape()
    }
}

impl<T: CType, const N: usize> CType for [T; N] {
    fn shape() -> String {
        format!("Array<{}, {N}>", T::shape())
    }
}

macro_rules! callback_shapes {
    ($(($($arg:ident)*))*) => {$(
        impl<R: CType, $($arg: CType),*> CType for unsafe extern "C" fn($($arg),*) -> R {
            fn shape() -> String {
                format!("Pointer<Function<{}>>", [R::shape(), $($arg::shape()),*].join(", "))
            }
        }

        impl<R: CType, $($arg: CType),*> CType for Option<unsafe extern "C" fn($($arg),*) -> R> {
            fn shape() -> String {
                <unsafe extern "C" fn($($arg),*) -> R>::shape()
            }
        }
    )*};
}

callback_shapes!(()(A)(A B)(A B C)(A B C D)(A B C D E));

/// A C++ program that compiles and succeeds only if the declarations match the header.
pub(crate) struct HeaderCheck {
    column: usize,
    assertions: String,
    // Compared at run time, since a constant may be a pointer, which C++ will not fold.
    comparisons: String,
}

impl HeaderCheck {
    /// `preamble` includes the header. `column` picks among C names, and is 0 for one vendor.
    pub fn new(preamble: &str, column: usize) -> Self {
        let assertions = format!("{preamble}\n{}", include_str!("shapes.hpp"));
        Self { column, assertions, comparisons: String::new() }
    }

    /// A table with one column serves every vendor.
    fn pick<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        names.get(self.column).or(names.first()).copied()
    }

    fn assert(&mut self, condition: &str, subject: &str) {
        self.assertions += &format!("static_assert({condition}, \"{subject} differs\");\n");
    }

    /// `result` is empty for `void`.
    pub fn function(&mut self, names: &[&str], result: &[String], params: &[String]) {
        let name = self.pick(names).unwrap();
        let result = result.first().cloned().unwrap_or_else(shape::<()>);
        let signature = [&[result], params].concat().join(", ");
        // A renaming macro would have us check one symbol and load another.
        self.assertions += &format!("#ifdef {name}\n#error the header renames {name}\n#endif\n");
        self.assert(&format!("matches<Function<{signature}>, decltype({name})>"), name);
    }

    pub fn constant(&mut self, rust_name: &str, c_names: &[&str], value: i128) {
        let name = self.pick(c_names).unwrap_or(rust_name);
        self.comparisons += &format!("compare(\"{name}\", {name}, {}ULL);\n", value as u64);
    }

    pub fn layout<T>(&mut self, name: &str) {
        let (size, alignment) = (size_of::<T>(), align_of::<T>());
        self.assert(&format!("sizeof({name}) == {size} && alignof({name}) == {alignment}"), name);
    }

    pub fn field<T: CType>(&mut self, name: &str, field: &str, offset: usize) {
        let subject = format!("{name}.{field}");
        self.assert(&format!("offsetof({name}, {field}) == {offset}"), &subject);
        let c_type = format!("decltype((({name} *)0)->{field})");
        self.assert(&format!("matches<{}, {c_type}>", T::shape()), &subject);
    }

    /// Gives every difference, in the compiler's words. `flags` say where the header is.
    pub fn verify(&self, flags: &[&str]) -> Result<(), String> {
        let directory = tempfile::tempdir().unwrap();
        let (source, program) =
            (directory.path().join("check.cpp"), directory.path().join("check"));
        let Self { assertions, comparisons, .. } = self;
        let text = format!("{assertions}int main() {{\n{comparisons}return differences > 0;\n}}\n");
        std::fs::write(&source, text).unwrap();
        let mut compiler = Command::new(std::env::var_os("CXX").unwrap_or("c++".into()));
        run(compiler.args(["-std=c++17", "-w"]).args(flags).arg(&source).arg("-o").arg(&program))?;
        run(&mut Command::new(&program))
    }

    /// Panics with every difference.
    pub fn assert_matches(&self, flags: &[&str]) {
        if let Err(differences) = self.verify(flags) {
            panic!("the declarations do not match the header:\n{differences}");
        }
    }
}

fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

mod tests {
    use super::*;
    use crate::driver::declare::{constants, functions, structure};

    functions! {
        struct Api;
        required { open = "x_open": fn(handle: *mut *mut c_void, pair: *const Pair) -> i32; }
        optional { on = "x_on": fn(callback: Option<unsafe extern "C" fn(u32)>); }
    }
    constants! {
        fn describe_constants;
        X_BAD: i32 = -3;
        END: usize = 3, "X_END";
    }
    structure! {
        struct Pair = "x_pair" { size: usize, kind: [u16; 2] = "type" }
    }

    const HEADER: &str = "
        enum x_status { X_BAD = -3 };
        #define X_END ((void *)3)
        struct x_pair { unsigned long size; unsigned short type[2]; };
        x_status x_open(struct x_handle **, const x_pair *);
        void x_on(void (*)(unsigned));";

    fn verify(header: &str) -> Result<(), String> {
        let mut check = HeaderCheck::new(header, 0);
        Api::describe(&mut check);
        Pair::describe(&mut check);
        describe_constants(&mut check);
        check.verify(&[])
    }

    #[test]
    #[ignore = "needs a C++ compiler"]
    fn finds_each_kind_of_difference() {
        verify(HEADER).unwrap();
        for (from, to, complaint) in [
            ("x_handle **", "x_handle *", "x_open differs"),
            ("const x_pair *", "const x_pair *, int", "x_open differs"),
            ("(unsigned)", "(int)", "x_on differs"),
            ("type[2]", "type[3]", "x_pair.type differs"),
            ("void x_on", "\n#define x_on x_on_v2\nvoid x_on", "renames x_on"),
            ("= -3", "= 3", "X_BAD differs"),
            ("*)3", "*)0", "X_END differs"),
        ] {
            let differences = verify(&HEADER.replace(from, to)).unwrap_err();
            assert!(differences.contains(complaint), "{to}: {differences}");
        }
    }
}
