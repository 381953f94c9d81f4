//! The standard indices and peaks of dissolved organic matter. Wavelengths are in nm, and the data is
//! interpolated linearly to them. They are those of McKnight et al. (2001), Huguet et al. (2009),
//! Zsolnay et al. (1999), Ohno (2002) and Coble (1996).

use polyad::{Result, text};

use super::stack::Stack;
use crate::interpolate::{Place, resample};
use crate::{Dataset, Direction, Mode, Values};

/// The fluorescence of one sample at an excitation, for each nm of emission from one to another.
type Scan<'a> = &'a dyn Fn(u32, [u32; 2]) -> Vec<f64>;
type Formula = fn(Scan<'_>) -> f64;

fn sum(scan: Scan<'_>, excitation: u32, emission: [u32; 2]) -> f64 {
    scan(excitation, emission).iter().sum()
}

fn peak(scan: Scan<'_>, excitation: u32, emission: [u32; 2]) -> f64 {
    let higher = |peak: f64, value: f64| if value > peak || value.is_nan() { value } else { peak };
    scan(excitation, emission).into_iter().fold(f64::NEG_INFINITY, higher)
}

fn ratio(scan: Scan<'_>, excitation: u32, [first, second]: [u32; 2]) -> f64 {
    peak(scan, excitation, [first; 2]) / peak(scan, excitation, [second; 2])
}

const INDICES: [(&str, Formula); 11] = [
    // Cory and McKnight (2005), for corrected spectra; and McKnight et al. (2001).
    ("fi", |scan| ratio(scan, 370, [470, 520])),
    ("fi_2001", |scan| ratio(scan, 370, [450, 500])),
    // Huguet et al. (2009), and Parlanti et al. (2000).
    ("bix", |scan| ratio(scan, 310, [380, 430])),
    ("freshness", |scan| peak(scan, 310, [380; 2]) / peak(scan, 310, [420, 435])),
    // Zsolnay et al. (1999), and Ohno (2002).
    ("hix", |scan| sum(scan, 254, [435, 480]) / sum(scan, 254, [300, 345])),
    ("hix_ohno", |scan| 1.0 / (1.0 + sum(scan, 254, [300, 345]) / sum(scan, 254, [435, 480]))),
    // Coble (1996).
    ("b", |scan| peak(scan, 275, [310; 2])),
    ("t", |scan| peak(scan, 275, [340; 2])),
    ("a", |scan| peak(scan, 260, [380, 460])),
    ("m", |scan| peak(scan, 312, [380, 420])),
    ("c", |scan| peak(scan, 350, [420, 480])),
];

/// A matrix of samples × indices, with the names of the latter as labels. An index is NaN where
/// its wavelengths were not measured or are masked, and a note says so.
///
/// ```
/// use polyad_io::{Dataset, Values, fluorescence};
///
/// let mut data = Dataset::from(Values::from_slice(&[6.0, 4.0], &[2, 1]));
/// data.modes[0].axis = Some(vec![470.0, 520.0]);
/// data.modes[1].axis = Some(vec![370.0]);
/// assert_eq!(fluorescence::indices(data, None)?.values.block().to_vec::<f64>()[0], 1.5);
/// # Ok::<(), polyad::Error>(())
/// ```
pub fn indices(mut data: Dataset, emission_in: Option<Direction>) -> Result<Dataset> {
    data.notes.clear();
    let scales = data.sample_scales.clone();
    let mut stack = Stack::new(data, emission_in)?;
    let (names, mut values) = (stack.names(), Vec::new());
    for sample in 0..names.len() {
        let [emission, excitation] = stack.axes();
        let scale = scales.as_ref().map_or(1.0, |scales| scales[sample]);
        let scan = |at: u32, [low, high]: [u32; 2]| {
            let rows: Vec<_> = (low..=high).map(|at| Place::on(emission, at.into())).collect();
            let column = [Place::on(excitation, at.into())];
            let scan = resample(stack.sample(sample), excitation.len(), &rows, &column);
            scan.into_iter().map(|value| value * scale).collect()
        };
        let found = INDICES.map(|(_, formula)| formula(&scan));
        values.extend(found.map(|value| if value.is_finite() { value } else { f64::NAN }));
    }
    let has_gap =
        |&index: &usize| values[index..].iter().step_by(INDICES.len()).any(|own| own.is_nan());
    let lacking = text::list((0..INDICES.len()).filter(has_gap).map(|index| INDICES[index].0));
    if !lacking.is_empty() {
        stack.notes.push(format!(
            "some samples have no {lacking}: the wavelengths were not measured, are masked, or have no signal"
        ));
    }
    let labels = Some(INDICES.iter().map(|(name, _)| (*name).into()).collect());
    let shape = [names.len(), INDICES.len()];
    let modes = [("sample", Some(names)), ("index", labels)].map(|(name, labels)| Mode {
        name: Some(name.into()),
        axis: None,
        labels,
    });
    Ok(Dataset::new(Values::from_reals(values, &shape), modes.into(), stack.notes))
}
