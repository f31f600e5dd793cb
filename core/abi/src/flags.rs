/// Declares an open set of flags.
macro_rules! flags {
    ($(#[$doc:meta])* $name:ident { $($(#[$flag_doc:meta])* $flag:ident = $bit:literal,)* }) => {
        $(#[$doc])*
        #[repr(transparent)]
        #[derive(abi_stable::StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub const NONE: Self = Self(0);
            $($(#[$flag_doc])* pub const $flag: Self = Self(1 << $bit);)*

            pub const fn has(self, flag: Self) -> bool {
                self.0 & flag.0 != 0
            }

            /// These flags, with `flag` set or cleared.
            #[must_use]
            pub const fn with(self, flag: Self, on: bool) -> Self {
                Self(if on { self.0 | flag.0 } else { self.0 & !flag.0 })
            }
        }
    };
}

pub(crate) use flags;
