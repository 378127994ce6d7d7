//! Declares a vendor's C interface by hand, once. In tests the same declarations describe
//! themselves to a `HeaderCheck`, which has a compiler compare them with the real header.
//!
//! Vendors that share a declaration give their C names as columns: `"cuInit" | "hipInit"`.

#[cfg(test)]
pub(super) mod check;

/// A table of functions, with `load(&library)`, `load_column(&library, column)` and, in tests,
/// `describe(&mut check)` and `symbols(column)`. An optional function's field is an `Option`.
///
/// ```text
/// functions! {
///     pub(super) struct Api;
///     required { init = "xInit": fn(flags: c_uint) -> Status; }
///     optional { name = "xName": fn(code: Status) -> *const c_char; }
/// }
/// ```
macro_rules! functions {
    (
        $(#[$doc:meta])* $vis:vis struct $table:ident;
        required { $(
            $(#[$rdoc:meta])*
            $r:ident = $($rname:literal)|+ : fn($($rarg:ident: $rty:ty),* $(,)?) $(-> $rret:ty)?;
        )* }
        $(optional { $(
            $(#[$odoc:meta])*
            $o:ident = $($oname:literal)|+ : fn($($oarg:ident: $oty:ty),* $(,)?) $(-> $oret:ty)?;
        )* })?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        $vis struct $table {
            $($(#[$rdoc])* pub $r: unsafe extern "C" fn($($rarg: $rty),*) $(-> $rret)?,)*
            $($(
                $(#[$odoc])*
                pub $o: Option<unsafe extern "C" fn($($oarg: $oty),*) $(-> $oret)?>,
            )*)?
        }

        #[allow(dead_code, reason = "each vendor uses some of these")]
        impl $table {
            pub fn load(library: &$crate::driver::library::Library) -> $crate::error::Result<Self> {
                Self::load_column(library, 0)
            }

            pub fn load_column(
                library: &$crate::driver::library::Library,
                column: usize,
            ) -> $crate::error::Result<Self> {
                // SAFETY: each field has the header's type, as `describe` lets a test confirm.
                unsafe {
                    Ok(Self {
                        $($r: library.required([$($rname),+][column])?,)*
                        $($($o: library.optional([$($oname),+][column]),)*)?
                    })
                }
            }

            /// Every symbol, the optional ones too.
            #[cfg(test)]
            pub fn symbols(column: usize) -> Vec<&'static str> {
                vec![$([$($rname),+][column],)* $($([$($oname),+][column],)*)?]
            }

            #[cfg(test)]
            pub fn describe(check: &mut $crate::driver::declare::check::HeaderCheck) {
                $(check.function(
                    &[$($rname),+],
                    &[$($crate::driver::declare::check::shape::<$rret>())?],
                    &[$($crate::driver::declare::check::shape::<$rty>()),*],
                );)*
                $($(check.function(
                    &[$($oname),+],
                    &[$($crate::driver::declare::check::shape::<$oret>())?],
                    &[$($crate::driver::declare::check::shape::<$oty>()),*],
                );)*)?
            }
        }
    };
}

/// Integer constants, and a function of the given name that describes them in tests. The C name
/// is the Rust name, unless one follows; it may be any C expression.
///
/// ```text
/// constants! {
///     pub(super) fn describe_constants;
///     X_SUCCESS: Status = 0;
///     NOT_READY: Status = 600, "xErrorNotReady";
/// }
/// ```
macro_rules! constants {
    (
        $vis:vis fn $describe:ident;
        $($(#[$doc:meta])* $name:ident: $ty:ty = $value:expr $(, $($c_name:literal)|+)?;)*
    ) => {
        $($(#[$doc])* $vis const $name: $ty = $value;)*

        #[cfg(test)]
        $vis fn $describe(check: &mut $crate::driver::declare::check::HeaderCheck) {
            $(check.constant(stringify!($name), &[$($($c_name),+)?], $name as i128);)*
        }
    };
}

/// A `repr(C)` struct, with `describe(&mut check)` in tests. A field's C name is its Rust name,
/// unless one follows.
///
/// ```text
/// structure! {
///     #[derive(Clone, Copy)]
///     pub(super) struct Attribute = "xAttribute" { id: u32, kind: u32 = "type" }
/// }
/// ```
#[allow(unused_macros, reason = "not every vendor passes structs")]
macro_rules! structure {
    (
        $(#[$doc:meta])* $vis:vis struct $name:ident = $c_name:literal {
            $($(#[$fdoc:meta])* $field:ident: $ty:ty $(= $c_field:literal)?),* $(,)?
        }
    ) => {
        $(#[$doc])*
        #[repr(C)]
        $vis struct $name {
            $($(#[$fdoc])* pub $field: $ty,)*
        }

        #[cfg(test)]
        impl $crate::driver::declare::check::CType for $name {
            fn shape() -> String {
                format!("Exactly<{}>", $c_name)
            }
        }

        #[cfg(test)]
        impl $name {
            pub fn describe(check: &mut $crate::driver::declare::check::HeaderCheck) {
                check.layout::<Self>($c_name);
                $(check.field::<$ty>(
                    $c_name,
                    [$($c_field,)? stringify!($field)][0],
                    std::mem::offset_of!(Self, $field),
                );)*
            }
        }
    };
}

#[allow(unused_imports, reason = "not every vendor passes structs")]
pub(super) use {constants, functions, structure};
