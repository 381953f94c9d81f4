//! Symbol alphabets, their symmetry, and differential coding over it.

use std::f64::consts::{FRAC_PI_4, TAU};

use polyad::algebra::Matrix;
use polyad::{c64, named};

named! {
    /// The alphabet of the symbols. Each has unit mean power.
    #[derive(Default)]
    pub enum Constellation as "constellation" {
        /// ±1.
        Bpsk = "bpsk",
        /// `exp(iπ(2k + 1)/4)`.
        #[default]
        Qpsk = "qpsk",
        /// `exp(iπk/4)`.
        Psk8 = "8psk",
        /// `(a + ib)/√10` with `a` and `b` among ±1 and ±3.
        Qam16 = "16qam",
    }
}

impl Constellation {
    /// The number of turns that map the alphabet onto itself, which no blind receiver tells apart.
    pub fn turns(self) -> usize {
        match self {
            Self::Bpsk => 2,
            Self::Qpsk | Self::Qam16 => 4,
            Self::Psk8 => 8,
        }
    }

    /// The points: those of the first sector, then the same after each turn.
    ///
    /// ```
    /// assert_eq!(polyad_signal::cdma::Constellation::Bpsk.points(), [1.0.into(), (-1.0).into()]);
    /// ```
    pub fn points(self) -> Vec<c64> {
        let sector = match self {
            Self::Bpsk | Self::Psk8 => vec![c64::ONE],
            Self::Qpsk => vec![c64::cis(FRAC_PI_4)],
            Self::Qam16 => [(1.0, 1.0), (3.0, 1.0), (1.0, 3.0), (3.0, 3.0)]
                .map(|(re, im)| c64::new(re, im) / 10_f64.sqrt())
                .into(),
        };
        (0..self.turns())
            .flat_map(|k| sector.iter().map(move |point| point * self.turn(k)))
            .collect()
    }

    /// The factor of `count` turns, exact along the axes.
    pub(super) fn turn(self, count: usize) -> c64 {
        let turn = c64::cis(TAU * count as f64 / self.turns() as f64);
        if (4 * count).is_multiple_of(self.turns()) {
            c64::new(turn.re.round() + 0.0, turn.im.round() + 0.0)
        } else {
            turn
        }
    }

    /// Differential coding of symbols × users. The result starts with a reference row; each later
    /// row is the data turned by the sector of the row before.
    ///
    /// ```
    /// use polyad::algebra::Matrix;
    ///
    /// let alphabet = polyad_signal::cdma::Constellation::Qam16;
    /// let data = Matrix::from_vec(16, 1, alphabet.points());
    /// let turned = alphabet.encode(&data).map(|symbol| symbol * polyad::c64::I);
    /// assert_eq!(alphabet.decode(&turned), data);
    /// ```
    pub fn encode(self, data: &Matrix<c64>) -> Matrix<c64> {
        let points = self.points();
        let mut sent = Matrix::filled(data.rows() + 1, data.columns(), points[0]);
        for t in 0..data.rows() {
            for f in 0..data.columns() {
                let turn = self.sector(&points, sent[(t, f)]);
                sent[(t + 1, f)] = points[nearest(&points, data[(t, f)] * turn)];
            }
        }
        sent
    }

    /// The inverse of [`Constellation::encode`], whatever turn each user has undergone.
    pub fn decode(self, sent: &Matrix<c64>) -> Matrix<c64> {
        let points = self.points();
        Matrix::from_fn(sent.rows().saturating_sub(1), sent.columns(), |t, f| {
            points[nearest(&points, sent[(t + 1, f)] * self.sector(&points, sent[(t, f)]).conj())]
        })
    }

    fn sector(self, points: &[c64], symbol: c64) -> c64 {
        self.turn(nearest(points, symbol) * self.turns() / points.len())
    }
}

/// The place of the point nearest to `value`.
pub(super) fn nearest(points: &[c64], value: c64) -> usize {
    let distance = |&at: &usize| (points[at] - value).norm_sqr();
    (0..points.len()).min_by(|a, b| distance(a).total_cmp(&distance(b))).unwrap_or(0)
}
