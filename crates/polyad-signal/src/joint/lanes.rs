//! Eight complex numbers that move together, each of its own problem.

use std::ops::{Add, AddAssign, Mul, Sub};

pub(crate) use polyad::algebra::batch::{LANES, Real, dot, total};
use polyad::c64;

/// One complex number of each problem.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Complex {
    pub re: Real,
    pub im: Real,
}

impl Complex {
    pub const ZERO: Self = Self::real(Real::ZERO);

    #[inline(always)]
    pub const fn real(re: Real) -> Self {
        Self { re, im: Real::ZERO }
    }

    #[inline(always)]
    pub fn splat(value: c64) -> Self {
        Self { re: Real::splat(value.re), im: Real::splat(value.im) }
    }

    pub fn lane(&self, lane: usize) -> c64 {
        c64::new(self.re.0[lane], self.im.0[lane])
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: self.im * -1.0 }
    }

    #[inline(always)]
    pub fn abs2(self) -> Real {
        self.re * self.re + self.im * self.im
    }

    /// `self conj(other)`.
    #[inline(always)]
    pub fn times_conj(self, other: Self) -> Self {
        Self {
            re: self.re * other.re + self.im * other.im,
            im: self.im * other.re - self.re * other.im,
        }
    }
}

impl Add for Complex {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl AddAssign for Complex {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Complex {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Complex {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

impl Mul<Real> for Complex {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: Real) -> Self {
        Self { re: self.re * factor, im: self.im * factor }
    }
}

/// `Σ a conj(b)`.
#[inline(always)]
pub(crate) fn inner(a: &[Complex], b: &[Complex]) -> Complex {
    let mut sum = Complex::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum += a.times_conj(b);
    }
    sum
}

/// `Σ a b`.
#[inline(always)]
pub(crate) fn combine(a: &[Complex], b: &[Complex]) -> Complex {
    let mut sum = Complex::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum += a * b;
    }
    sum
}

/// Runs a block with the processor's widest vectors. What it calls must be `#[inline(always)]`.
macro_rules! wide {
    ($work:expr) => {
        polyad::algebra::simd::vectorized(
            #[inline(always)]
            || $work,
        )
    };
}
pub(crate) use wide;
