//! Directions of arrival, by robust maximum likelihood with unknown source signals. In a uniform
//! line, sensor `n` hears a source at angle θ with the phase `exp(2πi · spacing · n · sin θ)`. The
//! likelihood is the deterministic one of Ziskind and Wax (1988).

use std::f64::consts::TAU;
use std::sync::Arc;

use polyad::ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use polyad::{Block, Result, c64, require};

use crate::aliases::{self, Aliases};
use crate::harmonics::geometry::Geometry;
use crate::harmonics::waves::Recording;
use crate::harmonics::{Shared, lobes, shared};

/// The default distance between sensors, in wavelengths: the widest without ambiguous angles.
pub const SPACING: f64 = 0.5;

/// Sources, strongest first. Angles are in degrees from broadside.
#[derive(Clone, Debug, PartialEq)]
pub struct Directions {
    /// Towards higher sensor indices, or higher columns of a rectangular array.
    pub angles: Array1<f64>,
    /// Their standard errors.
    pub angle_errors: Array1<f64>,
    /// Unless the array is a line: towards higher rows, or higher z.
    pub elevations: Option<Array1<f64>>,
    /// Their standard errors.
    pub elevation_errors: Option<Array1<f64>>,
    /// Snapshots × sources: each source as heard at the first sensor.
    pub signals: Array2<c64>,
    /// Whether each stands out from the noise.
    pub significant: Array1<bool>,
    /// Sources × aliases: the other angles that fit as well. NaN fills up a shorter row.
    pub aliases: Array2<f64>,
    /// The elevations that go with them.
    pub alias_elevations: Option<Array2<f64>>,
    /// What to know before trusting the result.
    pub warnings: Vec<String>,
}

/// Locates `sources` in sensors × snapshots, or in rows × columns × snapshots. The sources may be
/// coherent, and one snapshot can be enough. With `None`, it finds those that stand out from the
/// noise. `spacing` is in wavelengths.
///
/// ```
/// use polyad::{c64, ndarray::Array2};
/// use polyad_signal::directions::{SPACING, directions};
///
/// let step = std::f64::consts::PI * 20_f64.to_radians().sin();
/// let x = Array2::from_shape_fn((6, 30), |(n, t)| c64::cis(step * n as f64 + (t * t) as f64));
/// assert!((directions(&x, 1, SPACING)?.angles[0] - 20.0).abs() < 1e-6);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn directions<'a>(
    x: impl Into<Block<'a>>,
    sources: impl Into<Option<usize>>,
    spacing: f64,
) -> Result<Directions> {
    let x = x.into();
    let shape = x.shape();
    require!(
        matches!(shape.len(), 2 | 3),
        "the data has shape {shape:?}; it must be sensors × snapshots, or rows × columns × snapshots"
    );
    check_array(&x, spacing)?;
    let found = shared(&Recording::read(&x, true)?, sources.into(), "source")?;
    let across = shape.len() - 2;
    let (sines, errors) = (&found.frequencies / spacing, &found.errors / spacing);
    let (mut level, mut level_errors) =
        (sines.column(across).to_owned(), errors.column(across).to_owned());
    let elevations = (across == 1).then(|| {
        // The columns measure cos(elevation) sin(angle).
        for f in 0..sines.nrows() {
            let rise = sines[[f, 0]].clamp(-1.0, 1.0);
            let cosine = (1.0 - rise * rise).sqrt().max(f64::EPSILON);
            level[f] /= cosine;
            level_errors[f] =
                level_errors[f].hypot(level[f] * rise / cosine * errors[[f, 0]]) / cosine;
        }
        angles(sines.column(0).to_owned(), errors.column(0).to_owned())
    });
    let aliases = sines.outer_iter().map(|sines| aliases::of_grid(&sines.to_vec(), spacing));
    Ok(Directions::new(found, angles(level, level_errors), elevations, aliases.collect()))
}

/// As [`directions`], for sensors × snapshots at any `positions`: sensors × (x, y, z) in wavelengths,
/// of which the last columns may be absent.
///
/// An angle turns from the y axis towards the x axis, and an elevation towards the z axis. A flat
/// array cannot tell its two sides apart, and reports the upper one. A line has angles from its
/// broadside alone.
///
/// ```
/// use std::f64::consts::TAU;
/// use polyad::{c64, ndarray::Array2};
///
/// let ring = Array2::from_shape_fn((6, 2), |(n, axis)| 0.4 * (TAU * (n as f64 / 6.0 - axis as f64 / 4.0)).cos());
/// let (sin, cos) = 130_f64.to_radians().sin_cos();
/// let phase = |n: usize| TAU * (ring[[n, 0]] * sin + ring[[n, 1]] * cos);
/// let x = Array2::from_shape_fn((6, 30), |(n, t)| c64::cis(phase(n) + (t * t) as f64));
/// let found = polyad_signal::directions::directions_at(&x, None, ring.view())?;
/// assert!(found.angles.len() == 1 && (found.angles[0] - 130.0).abs() < 1e-6);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn directions_at<'a>(
    x: impl Into<Block<'a>>,
    sources: impl Into<Option<usize>>,
    positions: ArrayView2<'_, f64>,
) -> Result<Directions> {
    locate(&x.into(), sources.into(), positions)
}

fn locate(
    x: &Block<'_>,
    sources: Option<usize>,
    positions: ArrayView2<'_, f64>,
) -> Result<Directions> {
    let (shape, sensors) = (x.shape(), positions.nrows());
    require!(
        shape.len() == 2 && shape[0] == sensors,
        "the data has shape {shape:?}; it must be sensors × snapshots, and the positions have {sensors} rows"
    );
    check_array(x, SPACING)?;
    let geometry = Arc::new(Geometry::new(positions)?);
    let recording = Recording { geometry: Some(geometry.clone()), ..Recording::read(x, true)? };
    let found = shared(&recording, sources, "source")?;
    let poles = |cycles: ArrayView1<'_, f64>| cycles.mapv(|f| c64::new(0.0, TAU * f)).to_vec();
    let poles: Vec<Vec<c64>> = found.frequencies.outer_iter().map(poles).collect();
    let estimate = |part: usize| {
        let angle = |f: usize| geometry.direction(&poles[f])[part];
        let moved = |f: usize, pole: usize, sign: f64| {
            let mut moved = poles[f].clone();
            moved[pole].im += sign * TAU * found.errors[[f, pole]];
            ((geometry.direction(&moved)[part] - angle(f) + 180.0).rem_euclid(360.0) - 180.0).abs()
        };
        let error = |f: usize| {
            let along = |pole| 0.5 * (moved(f, pole, 1.0) + moved(f, pole, -1.0));
            (0..poles[f].len()).map(along).fold(0.0, f64::hypot)
        };
        ((0..poles.len()).map(angle).collect(), (0..poles.len()).map(error).collect())
    };
    let (angles, elevations) = (estimate(0), (geometry.spans.len() > 1).then(|| estimate(1)));
    let aliases = |poles: &Vec<c64>| {
        lobes(&recording, poles).iter().map(|lobe| geometry.direction(lobe)).collect()
    };
    Ok(Directions::new(found, angles, elevations, poles.iter().map(aliases).collect()))
}

/// Values and their standard errors.
type Estimates = (Array1<f64>, Array1<f64>);

impl Directions {
    fn new(
        Shared { amplitudes: signals, significant, mut warnings, .. }: Shared,
        (angles, angle_errors): Estimates,
        elevations: Option<Estimates>,
        aliases: Aliases,
    ) -> Self {
        warnings.extend(aliases.warning("source"));
        let (elevations, elevation_errors) = elevations.unzip();
        let (aliases, alias_elevations) =
            (aliases.angles(), elevations.is_some().then(|| aliases.elevations()));
        Self {
            angles,
            angle_errors,
            elevations,
            elevation_errors,
            signals,
            significant,
            aliases,
            alias_elevations,
            warnings,
        }
    }
}

pub(crate) fn check_spacing(spacing: f64) -> Result<()> {
    require!(
        spacing.is_normal() && spacing > 0.0,
        "spacing is {spacing}; it must be a positive number of wavelengths"
    );
    Ok(())
}

pub(crate) fn check_array(x: &Block<'_>, spacing: f64) -> Result<()> {
    require!(
        x.number_type().is_complex(),
        "the data is real, which cannot tell left from right; give complex (I/Q) samples"
    );
    check_spacing(spacing)
}

/// Angles and their standard errors in degrees, from their sines and those of the sines. A sine
/// beyond ±1, which noise can give, counts as ±1.
pub(crate) fn angles(sines: Array1<f64>, errors: Array1<f64>) -> Estimates {
    let angle = |sine: f64| sine.clamp(-1.0, 1.0).asin().to_degrees();
    // A difference, unlike a derivative, stays finite along the array's axis.
    let error = |(&sine, error): (&f64, f64)| {
        let sine = sine.clamp(-1.0, 1.0);
        0.5 * (angle(sine + error) - angle(sine - error))
    };
    (sines.mapv(angle), sines.iter().zip(errors).map(error).collect())
}
