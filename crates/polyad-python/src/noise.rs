//! Noise laws.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use polyad::ndarray::Array1;
use polyad::noise::Law;
use polyad::{c64, random};
use pyo3::prelude::*;
use pythonize::{depythonize, pythonize};

use crate::arrays::to_numpy;
use crate::errors::Outcome;
use crate::options::whole;

/// A checked law.
#[pyclass(frozen, module = "polyad._core")]
pub(crate) struct NoiseLaw(pub Law);

#[derive(FromPyObject)]
enum Draws<'py> {
    Real(PyReadwriteArray1<'py, f64>),
    Complex(PyReadwriteArray1<'py, c64>),
}

fn at_points<'py, T: numpy::Element>(
    points: PyReadonlyArray1<'py, f64>,
    function: impl FnOnce(&[f64]) -> Vec<T> + Send,
) -> Bound<'py, PyAny> {
    let (py, points) = (points.py(), points.as_array().to_vec());
    to_numpy(py, Array1::from(py.detach(|| function(&points))))
}

#[pymethods]
impl NoiseLaw {
    #[new]
    fn new(family: &Bound<'_, PyAny>, scale: f64, loc: f64) -> Outcome<Self> {
        Ok(Self(Law::new(depythonize(family)?, scale, loc)?))
    }

    #[staticmethod]
    fn fit<'py>(
        py: Python<'py>,
        family: &Bound<'py, PyAny>,
        sample: PyReadonlyArray1<'py, f64>,
    ) -> Outcome<Bound<'py, PyAny>> {
        let (family, sample) = (depythonize(family)?, sample.as_array().to_vec());
        Ok(pythonize(py, &py.detach(|| Law::fit(family, &sample))?)?)
    }

    fn isotropic(&self, isotropic: bool) -> Outcome<Self> {
        Ok(Self(self.0.isotropic(isotropic)?))
    }

    fn pdf<'py>(&self, points: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyAny> {
        at_points(points, |points| self.0.pdf(points))
    }

    fn cdf<'py>(&self, points: PyReadonlyArray1<'py, f64>) -> Bound<'py, PyAny> {
        at_points(points, |points| self.0.cdf(points))
    }

    fn characteristic_function<'py>(
        &self,
        points: PyReadonlyArray1<'py, f64>,
    ) -> Bound<'py, PyAny> {
        at_points(points, |points| {
            points.iter().map(|&t| self.0.characteristic_function(t)).collect()
        })
    }

    fn fill(&self, py: Python<'_>, mut out: Draws<'_>, seed: &Bound<'_, PyAny>) -> Outcome<()> {
        fn draw<T: polyad::Field + numpy::Element>(
            py: Python<'_>,
            law: &Law,
            out: &mut PyReadwriteArray1<'_, T>,
            seed: u64,
        ) {
            let (mut out, mut rng) = (out.as_array_mut(), random::generator(seed, 0));
            py.detach(|| out.mapv_inplace(|_| law.draw(&mut rng)));
        }
        match &mut out {
            Draws::Real(out) => draw(py, &self.0, out, whole("seed", seed)?),
            Draws::Complex(out) => draw(py, &self.0, out, whole("seed", seed)?),
        }
        Ok(())
    }

    fn fisher_information(&self, py: Python<'_>) -> Outcome<f64> {
        Ok(py.detach(|| self.0.fisher_information())?)
    }
}

#[pyfunction]
pub(crate) fn scale_of_dispersion(alpha: f64, dispersion: f64) -> Outcome<f64> {
    Ok(Law::scale_of_dispersion(alpha, dispersion)?)
}
