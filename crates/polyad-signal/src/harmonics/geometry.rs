//! Sensors at any positions. One at `p` hears a plane wave from the unit vector `u` with the phase
//! `2π p · u`, where `p` is in wavelengths.
//!
//! A line or a plane of sensors measures only the part of `u` within it, and `π` times that part is
//! a wave's parameters. For a solid array they are the longitude and latitude of `u`.

use std::f64::consts::{FRAC_PI_2, PI, TAU};

use polyad::algebra::{Linalg, Matrix, Op};
use polyad::ndarray::ArrayView2;
use polyad::{Result, c64, cancel, require};

/// An array is flat along an axis if its sensors deviate by less than this many half wavelengths,
/// and by less than this share of its length.
const FLAT: f64 = 0.01;
/// Points of the search in the width of a beam. They lose at most 0.2 dB of a peak along each axis.
const DENSITY: f64 = 4.0;
/// A small array has side lobes nearly as high as its beam, and is searched as finely as one this long.
const LEAST_SPAN: f64 = 12.0;
/// The most sensors times points of the search: 512 MiB.
const MAX_SEARCH: f64 = (1 << 25) as f64;
/// Noise may put a wave this far beyond the horizon, in `|u|²`. Further out lie lobes of no direction.
const HORIZON: f64 = 0.1;
/// Snapshots in one product of the search, which bounds its memory.
const PANEL: usize = 16;

/// An array, and the waves that a search tries.
pub(crate) struct Geometry {
    /// The principal axes in its columns, longest first. Each has a positive largest entry.
    axes: Matrix<f64>,
    /// Sensors × the axes that are not flat: half wavelengths from the centre.
    places: Matrix<f64>,
    /// For each parameter, the length of the uniform array that is as sensitive to it.
    pub spans: Vec<f64>,
    /// Points × parameters, and sensors × points.
    pub grid: Matrix<c64>,
    beams: Matrix<c64>,
}

impl Geometry {
    /// From sensors × (x, y, z) in wavelengths. Absent coordinates are zero.
    pub fn new(positions: ArrayView2<'_, f64>) -> Result<Self> {
        let (sensors, coordinates) = positions.dim();
        require!(
            sensors >= 2 && (1..=3).contains(&coordinates),
            "the positions have shape {:?}; they need a row of x, y, z for each of two or more sensors",
            positions.dim()
        );
        require!(positions.iter().all(|p| p.is_finite()), "a position is NaN or infinite");
        let centre: Vec<f64> = positions.columns().into_iter().map(|all| all.sum()).collect();
        let centred = Matrix::from_fn(sensors, 3, |n, axis| {
            positions.get((n, axis)).map_or(0.0, |p| 2.0 * (p - centre[axis] / sensors as f64))
        });
        let too_wide = "the sensors lie too far apart to search; positions are in wavelengths";
        let gram = centred.gram();
        require!(gram.finite().is_some(), "{too_wide}");
        let (squares, mut axes) = f64::hermitian_eigen(&gram).unwrap_or_default();
        let deviations: Vec<f64> = squares.iter().map(|s| (s / sensors as f64).sqrt()).collect();
        require!(deviations.first().is_some_and(|&d| d > 1e-9), "all sensors are in one place");
        let sign = |axis| {
            axes.column(axis).max_by(|a, b| a.abs().total_cmp(&b.abs())).map_or(1.0, f64::signum)
        };
        let signs = [0, 1, 2].map(sign);
        axes.scale_columns(&signs);
        let rank = deviations.iter().filter(|&&d| d > FLAT * deviations[0].min(1.0)).count();
        let span = |deviation: f64| (12.0 * deviation * deviation + 1.0).sqrt();
        let spans: Vec<f64> = match rank {
            3 => vec![PI * span(deviations[0]); 2],
            _ => deviations[..rank].iter().map(|&deviation| span(deviation)).collect(),
        };
        let points: f64 = spans.iter().map(|span| DENSITY * span).product();
        require!(points * sensors as f64 <= MAX_SEARCH, "{too_wide}");
        let places = centred.times(&axes.first_columns(rank));
        let (grid, beams) = Default::default();
        let mut geometry = Self { axes, places, spans, grid, beams };
        geometry.grid = geometry.search_grid();
        geometry.beams = geometry.steering(&geometry.grid, None);
        Ok(geometry)
    }

    fn is_solid(&self) -> bool {
        self.places.columns() == 3
    }

    fn search_grid(&self) -> Matrix<c64> {
        let steps = |parameter: usize, end: f64| {
            let count = (DENSITY * self.spans[parameter].max(LEAST_SPAN) * end / TAU).ceil() as i32;
            (-count..=count).map(move |n| c64::new(0.0, end * f64::from(n) / f64::from(count)))
        };
        let points: Vec<c64> = if self.spans.len() == 1 {
            steps(0, PI).collect()
        } else {
            let second = steps(1, if self.is_solid() { FRAC_PI_2 } else { PI });
            let pairs = second.flat_map(|b| steps(0, PI).map(move |a| [a, b]));
            pairs.filter(|pair| self.is_visible(pair, HORIZON)).flatten().collect()
        };
        Matrix::from_vec(points.len() / self.spans.len(), self.spans.len(), points)
    }

    /// `u` along the axes, or its derivative by one parameter.
    fn wave(&self, poles: &[c64], derivative: Option<usize>) -> [f64; 3] {
        if !self.is_solid() {
            return std::array::from_fn(|axis| match derivative {
                None => poles.get(axis).map_or(0.0, |pole| pole.im / PI),
                Some(parameter) => f64::from(axis == parameter) / PI,
            });
        }
        let (around, up) = (c64::cis(poles[0].im), c64::cis(poles[1].im));
        match derivative {
            None => [up.re * around.re, up.re * around.im, up.im],
            Some(0) => [-up.re * around.im, up.re * around.re, 0.0],
            Some(_) => [-up.im * around.re, -up.im * around.im, up.re],
        }
    }

    /// Whether a wave from some direction has these parameters, give or take `margin` in `|u|²`.
    pub fn is_visible(&self, poles: &[c64], margin: f64) -> bool {
        self.wave(poles, None).iter().map(|part| part * part).sum::<f64>() <= 1.0 + margin
    }

    /// Brings a wave from beyond the horizon back to it.
    pub fn confine(&self, poles: &mut [c64]) {
        let square: f64 = self.wave(poles, None).iter().map(|part| part * part).sum();
        let factor = ((1.0 + HORIZON) / square).sqrt().min(1.0);
        poles.iter_mut().for_each(|pole| *pole *= factor);
    }

    /// Whether two waves lie in different beams: their unwrapped phases differ by over a radian.
    pub fn are_apart(&self, first: &[c64], second: &[c64]) -> bool {
        let [first, second] = [first, second].map(|poles| self.wave(poles, None));
        let gap = Matrix::from_fn(self.places.columns(), 1, |axis, _| first[axis] - second[axis]);
        self.places.times(&gap).values().iter().any(|phase| PI * phase.abs() > 1.0)
    }

    /// Sensors × waves: what each hears, or the derivative of that by one pole.
    pub fn steering(&self, poles: &Matrix<c64>, derivative: Option<usize>) -> Matrix<c64> {
        let waves = |derivative| -> Vec<[f64; 3]> {
            (0..poles.rows()).map(|f| self.wave(poles.row(f), derivative)).collect()
        };
        let (plain, slopes) = (waves(None), derivative.map(|_| waves(derivative)));
        Matrix::from_fn(self.places.rows(), poles.rows(), |n, f| {
            let phase = |wave: &[f64; 3]| {
                PI * self.places.row(n).iter().zip(wave).map(|(p, u)| p * u).sum::<f64>()
            };
            c64::cis(phase(&plain[f])) * slopes.as_ref().map_or(1.0, |slopes| phase(&slopes[f]))
        })
    }

    /// The power of the beam towards each point of the grid, summed over the snapshots in `values`.
    pub fn powers(&self, values: &[c64]) -> Vec<f64> {
        let (sensors, mut powers) = (self.places.rows(), vec![0.0; self.grid.rows()]);
        for panel in values.chunks(PANEL * sensors) {
            cancel::point();
            let panel = Matrix::from_vec(panel.len() / sensors, sensors, panel.to_vec());
            let sums = panel.product(Op::Plain, &self.beams, Op::Conjugate);
            for row in sums.values().chunks_exact(powers.len()) {
                powers.iter_mut().zip(row).for_each(|(power, sum)| *power += sum.norm_sqr());
            }
        }
        powers
    }

    /// The point of the grid that explains most of the snapshots in `values` beside the `others`
    /// (Ziskind and Wax, 1988). Few sensors have high side lobes, which mislead a plain beam. If the
    /// number still `missing` is given, their subspace stands for the snapshots (RAP-MUSIC).
    pub fn best_beside(
        &self,
        values: &[c64],
        others: &Matrix<c64>,
        missing: Option<usize>,
    ) -> Vec<c64> {
        /// A beam keeps at least this share of its power, so that the others' own stay finite.
        const LEAST: f64 = 1e-3;
        let sensors = self.places.rows();
        let mut rest = Matrix::from_vec(values.len() / sensors, sensors, values.to_vec());
        let mut taken = vec![0.0; self.grid.rows()];
        if others.rows() > 0 {
            let basis = c64::orthonormal(&self.steering(others, None)).transpose();
            rest.add_scaled(-1.0, &rest.product(Op::Plain, &basis, Op::Adjoint).times(&basis));
            taken = self.powers(basis.values());
        }
        // Many snapshots are scanned sooner as their principal axes.
        if (missing.is_some() || rest.rows() > sensors)
            && let Some((powers, axes)) = c64::hermitian_eigen(&rest.gram())
        {
            rest = axes.first_columns(missing.unwrap_or(sensors)).transpose();
            if missing.is_none() {
                rest.scale_rows(
                    &powers.iter().map(|power| power.max(0.0).sqrt()).collect::<Vec<_>>(),
                );
            }
        }
        let share = |(power, taken): (&f64, f64)| power / (1.0 - taken / sensors as f64).max(LEAST);
        let gains: Vec<f64> = self.powers(rest.values()).iter().zip(taken).map(share).collect();
        self.grid.row(super::periodogram::highest(&gains)).to_vec()
    }

    /// The angle and the elevation in degrees. For a line, the angle is from its broadside and the
    /// elevation is 0. A plane cannot tell its sides apart, and takes that of the positive normal.
    pub fn direction(&self, poles: &[c64]) -> [f64; 2] {
        let mut wave = self.wave(poles, None);
        match self.places.columns() {
            1 => return [wave[0].clamp(-1.0, 1.0).asin().to_degrees(), 0.0],
            2 => wave[2] = (1.0 - wave[0] * wave[0] - wave[1] * wave[1]).max(0.0).sqrt(),
            _ => {}
        }
        let [x, y, z] =
            [0, 1, 2].map(|n| self.axes.row(n).iter().zip(wave).map(|(a, u)| a * u).sum::<f64>());
        [x.atan2(y), z.atan2(x.hypot(y))].map(f64::to_degrees)
    }
}
