//! The choice of instruction set, made once at run time.

use std::mem::discriminant;
use std::sync::OnceLock;

use super::Simd;
#[cfg(target_arch = "aarch64")]
use super::neon::Neon;
use super::portable::Portable;
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512};

const VARIABLE: &str = "REMX_CPU";
#[cfg(not(target_arch = "aarch64"))]
const NAMES: [&str; 3] = ["avx512", "avx2", "portable"];
#[cfg(target_arch = "aarch64")]
const NAMES: [&str; 2] = ["neon", "portable"];

/// An instruction set that this CPU has.
#[derive(Clone, Copy, Debug)]
pub enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    Portable(Portable<4>),
    /// Has the tile shapes of AVX-512 on any CPU. It runs only in a crate's unit tests.
    SixteenLanes(Portable<16>),
}

/// `vectorized!(s => body)` evaluates `body`, compiled for the CPU's instructions, with `s` as their
/// [`Simd`]. `vectorized!(level, s => body)` does so for one [`Level`]. The body is that of a closure.
#[macro_export]
macro_rules! vectorized {
    ($simd:ident => $kernel:expr) => {
        $crate::vectorized!($crate::simd::Level::current(), $simd => $kernel)
    };
    ($level:expr, $simd:ident => $kernel:expr) => {{
        use $crate::simd::{Level, Simd};
        match $level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $kernel,
            ),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $kernel,
            ),
            #[cfg(target_arch = "aarch64")]
            Level::Neon($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $kernel,
            ),
            Level::Portable($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $kernel,
            ),
            #[cfg(test)]
            Level::SixteenLanes($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $kernel,
            ),
            #[cfg(not(test))]
            Level::SixteenLanes(_) => unreachable!("this level is for unit tests"),
        }
    }};
}

impl Level {
    /// The level that `REMX_CPU` names, or else the best one.
    #[inline]
    pub fn selected() -> Result<Self, &'static str> {
        static SELECTED: OnceLock<Result<Level, String>> = OnceLock::new();
        let choose = || {
            let wanted = std::env::var_os(VARIABLE).unwrap_or_default();
            Self::choose(&wanted.to_string_lossy(), Self::detect)
        };
        SELECTED.get_or_init(choose).as_ref().copied().map_err(String::as_str)
    }

    /// As [`Level::selected`]. A bad `REMX_CPU` fails the running call.
    #[inline]
    pub fn current() -> Self {
        Self::selected().unwrap_or_else(|reason| crate::Error::new(reason).unwind())
    }

    fn choose(wanted: &str, detect: impl Fn(&str) -> Option<Self>) -> Result<Self, String> {
        if wanted.is_empty() {
            Ok(NAMES.into_iter().find_map(detect).unwrap_or(Self::Portable(Portable)))
        } else if NAMES.contains(&wanted) {
            detect(wanted).ok_or_else(|| {
                format!("{VARIABLE} is '{wanted}', but this CPU lacks those instructions")
            })
        } else {
            Err(format!("{VARIABLE} is '{wanted}'; expected one of {}", NAMES.join(", ")))
        }
    }

    fn detect(name: &str) -> Option<Self> {
        match name {
            #[cfg(target_arch = "x86_64")]
            "avx512" => Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            "avx2" => Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            "neon" => Neon::detect().map(Self::Neon),
            "portable" => Some(Self::Portable(Portable)),
            _ => None,
        }
    }

    /// For unit tests: every level that this CPU has, and the stand-in for AVX-512.
    pub fn all() -> Vec<Self> {
        NAMES.into_iter().filter_map(Self::detect).chain([Self::SixteenLanes(Portable)]).collect()
    }

    /// As `REMX_CPU` spells it.
    pub fn name(self) -> &'static str {
        let is_own = |name: &&str| {
            Self::detect(name).is_some_and(|level| discriminant(&level) == discriminant(&self))
        };
        NAMES.into_iter().find(is_own).unwrap_or("portable")
    }

    /// The level at which to multiply bytes. AVX-512 does that only with VNNI.
    pub fn for_bytes(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        if matches!(self, Self::Avx512(_)) && !is_x86_feature_detected!("avx512vnni") {
            return Avx2::detect().map_or(Self::Portable(Portable), Self::Avx2);
        }
        self
    }

    #[inline]
    pub fn lanes(self) -> usize {
        self.geometry().0
    }

    #[inline]
    pub fn integers_per_lane(self) -> usize {
        self.geometry().2
    }

    /// The most columns that one call of the matrix microkernel covers.
    #[inline]
    pub fn panel_width(self) -> usize {
        let (lanes, vectors, _) = self.geometry();
        lanes * vectors
    }

    #[inline]
    fn geometry(self) -> (usize, usize, usize) {
        fn of<S: Simd>(_: S) -> (usize, usize, usize) {
            (S::LANES, S::TILE_VECTORS, S::INTEGERS_PER_LANE)
        }
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(simd) => of(simd),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(simd) => of(simd),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(simd) => of(simd),
            Self::Portable(simd) => of(simd),
            Self::SixteenLanes(simd) => of(simd),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::Vector;

    #[test]
    fn a_level_can_be_forced_only_if_known_and_present() {
        let only_portable = |name: &str| Level::detect(name).filter(|_| name == "portable");
        assert!(matches!(Level::choose("", only_portable), Ok(Level::Portable(_))));
        assert!(matches!(Level::choose("portable", Level::detect), Ok(Level::Portable(_))));
        assert!(Level::choose(NAMES[0], only_portable).unwrap_err().contains("this CPU lacks"));
        assert!(Level::choose("sse", Level::detect).unwrap_err().contains("REMX_CPU is 'sse'"));
    }

    #[cfg(target_arch = "aarch64")]
    #[test]
    fn neon_is_the_default_and_is_tested() {
        assert_eq!(Level::choose("", Level::detect).map(Level::name), Ok("neon"));
        assert!(matches!(Level::all()[0], Level::Neon(_)));
    }

    #[test]
    fn short_loads_and_stores_touch_only_their_lanes() {
        let values: Vec<f32> = (1..=16).map(|i| i as f32).collect();
        for level in Level::all() {
            for count in 0..=level.lanes() {
                let mut out = [-1.0; 17];
                let sum = vectorized!(level, s => {
                    s.store(s.load(&values), &mut out[..count]);
                    s.load(&values[..count]).sum()
                });
                assert_eq!(out[..count], values[..count]);
                assert!(out[count..].iter().all(|&x| x == -1.0));
                assert_eq!(sum, (count * (count + 1) / 2) as f32);
            }
        }
    }

    #[test]
    fn interleaving_undoes_deinterleaving() {
        for level in Level::all() {
            let lanes = level.lanes();
            let values: Vec<f32> = (0..2 * lanes).map(|i| i as f32).collect();
            let (mut odds, mut back) = (vec![0.0; lanes], vec![0.0; 2 * lanes]);
            vectorized!(level, s => {
                let (even, odd) = s.load(&values).deinterleave(s.load(&values[lanes..]));
                s.store(odd, &mut odds);
                let (low, high) = even.interleave(odd);
                s.store(low, &mut back);
                s.store(high, &mut back[lanes..]);
            });
            assert!(odds.iter().enumerate().all(|(i, &x)| x == (2 * i + 1) as f32));
            assert_eq!(back, values);
        }
    }
}
