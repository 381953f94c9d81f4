//! Cholesky factors of symmetric matrices whose rows end in zeros, which the factor keeps.

/// `Σ a b` over the shorter of two slices.
#[inline(always)]
pub(in crate::speech) fn dot<const WIDTH: usize>(a: &[f64], b: &[f64]) -> f64 {
    let length = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) =
        (a[..length].as_chunks::<WIDTH>(), b[..length].as_chunks::<WIDTH>());
    let mut sums = [0.0; WIDTH];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..WIDTH {
            sums[lane] += a[lane] * b[lane];
        }
    }
    let rest = a_rest.iter().zip(b_rest).fold(0.0, |sum, (a, b)| sum + a * b);
    sums.iter().fold(rest, |sum, part| sum + part)
}

/// The upper triangle of a symmetric matrix. Each row runs from the diagonal to its last entry
/// that is not zero, and no row ends before the one above it.
#[derive(Clone, Default)]
pub(super) struct Envelope {
    values: Vec<f64>,
    /// Where each row begins and ends in `values`.
    rows: Vec<std::ops::Range<usize>>,
}

impl Envelope {
    #[inline(always)]
    pub fn push_row(&mut self, entries: impl Iterator<Item = f64>) {
        let start = self.values.len();
        self.values.extend(entries);
        self.rows.push(start..self.values.len());
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[self.rows[row].clone()]
    }

    #[inline(always)]
    pub fn add_to_diagonal(&mut self, row: usize, amount: f64) {
        self.values[self.rows[row].start] += amount;
    }

    /// `sum += self vector`.
    #[inline(always)]
    pub fn add_product(&self, vector: &[f64], sum: &mut [f64]) {
        for i in 0..self.rows.len() {
            sum[i] += dot::<4>(self.row(i), &vector[i..]);
            sum[i + 1..]
                .iter_mut()
                .zip(&self.row(i)[1..])
                .for_each(|(sum, entry)| *sum += entry * vector[i]);
        }
    }

    /// `U` with `Uᵀ U = self`, if the matrix is positive definite.
    #[inline(always)]
    pub fn factor(mut self) -> Option<Factor> {
        for (i, range) in self.rows.iter().enumerate() {
            let (done, rest) = self.values.split_at_mut(range.end);
            let row = &mut done[range.start..];
            let scale = Some(row[0].sqrt().recip()).filter(|scale| scale.is_finite())?;
            row.iter_mut().for_each(|entry| *entry *= scale);
            for k in 1..row.len() {
                let (below, factor) = (&mut rest[self.rows[i + k].start - range.end..], row[k]);
                below.iter_mut().zip(&row[k..]).for_each(|(entry, above)| *entry -= factor * above);
            }
        }
        Some(Factor(self))
    }
}

/// An upper triangular Cholesky factor `U`.
pub(super) struct Factor(Envelope);

impl Factor {
    /// Replaces `x` with `U⁻¹ x`.
    #[inline(always)]
    pub fn solve_upper(&self, x: &mut [f64]) {
        for i in (0..x.len()).rev() {
            let row = self.0.row(i);
            x[i] = (x[i] - dot::<4>(&row[1..], &x[i + 1..])) / row[0];
        }
    }

    /// Replaces `x` with `(Uᵀ U)⁻¹ x`.
    #[inline(always)]
    pub fn solve(&self, x: &mut [f64]) {
        for i in 0..x.len() {
            let row = self.0.row(i);
            let solved = x[i] / row[0];
            x[i] = solved;
            x[i + 1..].iter_mut().zip(&row[1..]).for_each(|(x, entry)| *x -= entry * solved);
        }
        self.solve_upper(x);
    }
}
