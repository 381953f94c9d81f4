//! Reading, writing and preparing data.

use std::path::PathBuf;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1};
use polyad_io::fluorescence::{self, Absorbance, Cleaning, Correction};
use polyad_io::{
    Arrangement, Contents, Dataset, Mode, ModelFile, Packing, Preprocessing, ReadOptions, Values,
};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pythonize::{depythonize, pythonize};

use crate::arrays::{Borrowed, to_numpy};
use crate::errors::{Outcome, invalid};
use crate::fit::Fitted;
use crate::options::whole;
use crate::sparse::List;

/// A dataset. NumPy views its values in place, and keeps this object alive meanwhile.
#[pyclass(frozen, module = "polyad._core")]
struct Data(Dataset);

impl Data {
    fn checked(
        values: Values,
        modes: &Bound<'_, PyAny>,
        notes: Vec<String>,
        sample_scales: Option<Vec<f64>>,
    ) -> Outcome<Self> {
        let data = Dataset { values, modes: depythonize(modes)?, notes, sample_scales };
        data.check()?;
        Ok(Self(data))
    }
}

/// The values, as an array, as [`Data`] or as a [`List`], and their modes, notes and sample scales.
type Parts<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

fn parts(py: Python<'_>, data: Dataset) -> Outcome<Parts<'_>> {
    let description = pythonize(py, &(&data.modes, &data.notes, &data.sample_scales))?;
    let shape = data.values.shape().to_vec();
    let values = match data.values.into_reals() {
        Ok(values) => PyArray1::from_vec(py, values).reshape(shape)?.into_any(),
        Err(values) => Bound::new(py, Data(values.into()))?.into_any(),
    };
    Ok((values, description))
}

#[pymethods]
impl Data {
    /// Copies `values`, whose `content` is their bytes in C order.
    #[new]
    fn new(
        values: Borrowed<'_>,
        content: PyReadonlyArray1<'_, u8>,
        modes: &Bound<'_, PyAny>,
        notes: Vec<String>,
        sample_scales: Option<Vec<f64>>,
    ) -> Outcome<Self> {
        let packing = Packing {
            number_type: values.block().number_type(),
            big_endian: cfg!(target_endian = "big"),
            shape: values.block().shape().to_vec(),
            fortran_order: false,
        };
        let values = content.to_vec().ok().and_then(|bytes| Values::from_bytes(bytes, packing));
        let values = values.ok_or_else(|| invalid("the bytes do not match the array"))?;
        Self::checked(values, modes, notes, sample_scales)
    }

    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let values = &self.0.values;
        let Packing { number_type, shape, fortran_order, .. } = values.packing();
        let steps = (0..shape.len())
            .map(|mode| number_type.size() * shape[..mode].iter().product::<usize>());
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", values.packing().numpy_type())?;
        interface.set_item("shape", PyTuple::new(py, shape)?)?;
        interface
            .set_item("strides", fortran_order.then(|| PyTuple::new(py, steps)).transpose()?)?;
        let read_only = true;
        interface.set_item("data", (values.bytes().as_ptr().expose_provenance(), read_only))?;
        Ok(interface)
    }

    fn stays_mapped(&self) -> bool {
        self.0.values.stays_mapped()
    }

    /// Refuses values whose file has changed, and a `copy` for which there is no room.
    fn check(&self, copy: bool) -> Outcome<()> {
        if copy {
            polyad::memory::check("a copy of the values", self.0.values.bytes().len() as f64)
                .map_err(|error| invalid(format!("{error}; give a fit the dataset itself")))?;
        }
        Ok(self.0.values.check_unchanged()?)
    }

    /// The same values with another description.
    fn described(
        &self,
        modes: &Bound<'_, PyAny>,
        notes: Vec<String>,
        sample_scales: Option<Vec<f64>>,
    ) -> Outcome<Self> {
        Self::checked(self.0.values.clone(), modes, notes, sample_scales)
    }

    /// `source` is the path that the data was read from.
    fn save(
        &self,
        py: Python<'_>,
        path: PathBuf,
        source: Option<PathBuf>,
        overwrite: bool,
    ) -> Outcome<Vec<String>> {
        Ok(py.detach(|| {
            if overwrite {
                return self.0.overwrite(&path);
            }
            let inputs = source.as_deref().map_or_default(polyad_io::files_read);
            Dataset::check_output(&path, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
            self.0.save(&path)
        })?)
    }

    fn clean<'py>(
        &self,
        py: Python<'py>,
        settings: &Bound<'_, PyAny>,
        blank: Option<PyRef<'_, Data>>,
        absorbance: Option<Scans<'_>>,
        reading: &Bound<'_, PyAny>,
    ) -> Outcome<Parts<'py>> {
        let options: ReadOptions = depythonize(reading)?;
        let absorbance = match absorbance {
            Some(Scans::File(path)) => Some(py.detach(|| Absorbance::read(&path, &options))?),
            Some(Scans::Data(data)) => Some(Absorbance::from_dataset(data.0.clone())?),
            None => None,
        };
        let cleaning = Cleaning {
            blank: blank.map(|blank| blank.0.clone()),
            absorbance,
            ..depythonize(settings)?
        };
        parts(py, py.detach(|| cleaning.apply(self.0.clone()))?)
    }

    /// Keeps or drops the slabs that `choices` name for each mode.
    fn narrow<'py>(
        &self,
        py: Python<'py>,
        choices: Vec<(String, Vec<String>)>,
        keep: bool,
    ) -> Outcome<Parts<'py>> {
        let narrow = |data: Dataset, (mode, slabs): &(String, Vec<String>)| {
            if keep { data.select(mode, slabs) } else { data.without(mode, slabs) }
        };
        parts(py, py.detach(|| choices.iter().try_fold(self.0.clone(), narrow))?)
    }

    /// The centred and scaled data, and what that took.
    fn preprocessed<'py>(
        &self,
        py: Python<'py>,
        center: Vec<String>,
        scale: Vec<String>,
        weights: Option<Borrowed<'_>>,
    ) -> Outcome<(Parts<'py>, Bound<'py, PyAny>)> {
        let weights = weights.as_ref().map(Borrowed::block);
        let (data, done) = py.detach(|| self.0.preprocessed(&center, &scale, weights.as_ref()))?;
        Ok((parts(py, data)?, pythonize(py, &done)?))
    }

    /// The values before `preprocessing`.
    fn restored<'py>(&self, preprocessing: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
        let done: Preprocessing = depythonize(preprocessing)?;
        Ok(to_numpy(preprocessing.py(), done.restore(&self.0.values.block())?))
    }

    /// The calibration of `model` by these known amounts.
    fn calibrate<'py>(
        &self,
        model: &Fitted,
        mode: &Bound<'py, PyAny>,
    ) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(mode.py(), &model.0.calibrate(&self.0, whole("mode", mode)?)?)?)
    }

    fn indices<'py>(&self, emission_in: &Bound<'py, PyAny>) -> Outcome<Parts<'py>> {
        let (py, emission_in) = (emission_in.py(), depythonize(emission_in)?);
        parts(py, py.detach(|| fluorescence::indices(self.0.clone(), emission_in))?)
    }
}

#[derive(FromPyObject)]
enum Scans<'py> {
    Data(PyRef<'py, Data>),
    File(PathBuf),
}

#[pyfunction]
fn read<'py>(py: Python<'py>, path: PathBuf, settings: &Bound<'_, PyAny>) -> Outcome<Parts<'py>> {
    let options: ReadOptions = depythonize(settings)?;
    match py.detach(|| polyad_io::read_contents(&path, &options))? {
        Contents::Full(data) => parts(py, data),
        Contents::Listed(events) => {
            let description = pythonize(py, &(&events.modes, &events.notes, ()))?;
            Ok((Bound::new(py, List::from(events))?.into_any(), description))
        }
    }
}

#[pyfunction]
fn arrangement<'py>(
    given: &Bound<'py, PyAny>,
    wanted: &Bound<'py, PyAny>,
    free: Option<Bound<'py, PyAny>>,
) -> Outcome<Bound<'py, PyAny>> {
    let (py, free) = (given.py(), free.map(|mode| whole("mode", &mode)).transpose()?);
    let (given, wanted): (Vec<Mode>, Vec<Mode>) = (depythonize(given)?, depythonize(wanted)?);
    Ok(pythonize(py, &Arrangement::new(&given, &wanted, free)?)?)
}

#[pyfunction]
fn read_blanks<'py>(path: PathBuf, settings: &Bound<'py, PyAny>) -> Outcome<Parts<'py>> {
    let (py, options): (_, ReadOptions) = (settings.py(), depythonize(settings)?);
    parts(py, py.detach(|| fluorescence::read_blanks(&path, &options))?)
}

#[pyfunction]
fn read_batches<'py>(path: PathBuf, settings: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
    Ok(pythonize(settings.py(), &fluorescence::read_batches(&path, &depythonize(settings)?)?)?)
}

#[pyfunction]
fn read_correction<'py>(path: PathBuf, settings: &Bound<'py, PyAny>) -> Outcome<Bound<'py, PyAny>> {
    Ok(pythonize(settings.py(), &Correction::read(&path, &depythonize(settings)?)?)?)
}

#[pyfunction]
fn fmax<'py>(py: Python<'py>, fitted: &Fitted) -> Outcome<Bound<'py, PyArray2<f64>>> {
    Ok(PyArray2::from_owned_array(py, fitted.0.fmax()?.1))
}

/// `modes` stand in for the model's own.
#[pyfunction]
fn save_openfluor(
    py: Python<'_>,
    fitted: &Fitted,
    path: PathBuf,
    modes: &Bound<'_, PyAny>,
    overwrite: bool,
) -> Outcome<()> {
    let modes: Option<Vec<Mode>> = depythonize(modes)?;
    let model =
        ModelFile::new(fitted.0.fit.clone(), modes.unwrap_or_else(|| fitted.0.modes.clone()));
    Ok(py.detach(|| {
        if overwrite { model.overwrite_openfluor(&path) } else { model.save_openfluor(&path) }
    })?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Data>()?;
    module.add_function(wrap_pyfunction!(read, module)?)?;
    module.add_function(wrap_pyfunction!(arrangement, module)?)?;
    module.add_function(wrap_pyfunction!(read_blanks, module)?)?;
    module.add_function(wrap_pyfunction!(read_correction, module)?)?;
    module.add_function(wrap_pyfunction!(fmax, module)?)?;
    module.add_function(wrap_pyfunction!(read_batches, module)?)?;
    module.add_function(wrap_pyfunction!(save_openfluor, module)?)
}
