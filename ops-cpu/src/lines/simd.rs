//! The largest of some lanes.

use remx_sdk::simd::MAX_LANES;

/// If one is NaN, the result may be any of them.
#[cfg(not(target_arch = "aarch64"))]
#[inline(always)]
pub fn largest_lane(lanes: &mut [f32; MAX_LANES]) -> f32 {
    for half in [8, 4, 2, 1] {
        (0..half).for_each(|i| {
            lanes[i] = if lanes[i] > lanes[i + half] { lanes[i] } else { lanes[i + half] }
        });
    }
    lanes[0]
}

/// Here the compiler would leave that loop to scalars.
#[cfg(target_arch = "aarch64")]
#[inline(always)]
pub fn largest_lane(lanes: &mut [f32; MAX_LANES]) -> f32 {
    use std::arch::aarch64::*;
    // SAFETY: every aarch64 CPU has NEON, and the array has four vectors.
    unsafe {
        let [a, b, c, d] = [0, 4, 8, 12].map(|at| vld1q_f32(lanes[at..].as_ptr()));
        vmaxnmvq_f32(vmaxnmq_f32(vmaxnmq_f32(a, b), vmaxnmq_f32(c, d)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_is_found_in_any_lane() {
        for top in 0..MAX_LANES {
            let mut lanes = std::array::from_fn(|i| if i == top { -0.5 } else { -1.0 - i as f32 });
            assert_eq!(largest_lane(&mut lanes), -0.5);
        }
    }
}
