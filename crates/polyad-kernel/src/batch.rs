//! Eight numbers that move together, each of its own problem. Inlined under
//! [`crate::simd::vectorized`], every operator is one or two vector instructions.

use std::ops::{Add, AddAssign, Div, Mul, Sub};

/// Problems solved at once: the `f64` lanes of the widest vector.
pub const LANES: usize = crate::simd::MAX_LANES;

/// One real number of each problem.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Real(pub [f64; LANES]);

impl Real {
    /// 0.
    pub const ZERO: Self = Self::splat(0.0);
    /// 1.
    pub const ONE: Self = Self::splat(1.0);

    /// The same `value` in every problem.
    #[inline(always)]
    pub const fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// `value(lane)` in each problem.
    #[inline(always)]
    pub fn from_fn(value: impl Fn(usize) -> f64) -> Self {
        let mut lanes = [0.0; LANES];
        for lane in 0..LANES {
            lanes[lane] = value(lane);
        }
        Self(lanes)
    }

    /// The square root.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Self::from_fn(|lane| self.0[lane].sqrt())
    }

    /// `then` where `self > limit`, and `otherwise` elsewhere.
    #[inline(always)]
    pub fn above(self, limit: Self, then: Self, otherwise: Self) -> Self {
        Self::from_fn(|n| if self.0[n] > limit.0[n] { then.0[n] } else { otherwise.0[n] })
    }

    /// The larger of the two.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.above(other, self, other)
    }

    /// For each lane, the sum of the lanes on either side. The edges are mirrors.
    #[inline(always)]
    pub fn neighbours(self) -> Self {
        Self::from_fn(|lane| self.0[lane.abs_diff(1)])
            + Self::from_fn(|lane| self.0[LANES - 1 - lane.abs_diff(LANES - 2)])
    }

    /// The sum over the lanes.
    #[inline(always)]
    pub fn sum(self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident) => {
        impl $trait for Real {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::from_fn(|lane| self.0[lane].$method(other.0[lane]))
            }
        }

        impl $trait<f64> for Real {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(Self::splat(other))
            }
        }
    };
}
operator!(Add, add);
operator!(Sub, sub);
operator!(Mul, mul);
operator!(Div, div);

impl AddAssign for Real {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// `Σ values`.
#[inline(always)]
pub fn total(values: &[Real]) -> Real {
    let mut sum = Real::ZERO;
    for &value in values {
        sum += value;
    }
    sum
}

/// `Σ a b`, in two chains so that one addition need not wait for the last.
#[inline(always)]
pub fn dot(a: &[Real], b: &[Real]) -> Real {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<2>(), b[..a.len()].as_chunks::<2>());
    let (mut even, mut odd) = (Real::ZERO, Real::ZERO);
    for (a, b) in a.iter().zip(b) {
        even += a[0] * b[0];
        odd += a[1] * b[1];
    }
    if let ([a], [b]) = (a_rest, b_rest) {
        even += *a * *b;
    }
    even + odd
}
