//! Reading, writing and preparing data.

use std::path::PathBuf;

use numpy::{PyArrayMethods, PyReadonlyArray1};
use polyad_io::fluorescence::{self, Absorbance, Cleaning};
use polyad_io::{Dataset, Mode, ModelFile, Packing, ReadOptions, Values};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pythonize::{depythonize, pythonize};

use crate::arrays::Borrowed;
use crate::errors::{Outcome, invalid};
use crate::fit::Fitted;

/// A dataset. NumPy views its values in place, and keeps this object alive meanwhile.
#[pyclass(frozen, module = "polyad._core")]
struct Data(Dataset);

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
        let data = Dataset { values, modes: depythonize(modes)?, notes, sample_scales };
        data.check()?;
        Ok(Self(data))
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

    fn is_mapped(&self) -> bool {
        self.0.values.is_mapped_npy()
    }

    /// The modes, the notes and the sample scales.
    fn description<'py>(&self, py: Python<'py>) -> Outcome<Bound<'py, PyAny>> {
        Ok(pythonize(py, &(&self.0.modes, &self.0.notes, &self.0.sample_scales))?)
    }

    fn save(&self, py: Python<'_>, path: PathBuf, source: Option<PathBuf>) -> Outcome<Vec<String>> {
        Ok(py.detach(|| {
            let inputs = source.as_deref().map(polyad_io::files_read).unwrap_or_default();
            Dataset::check_output(&path, &inputs.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
            self.0.save(&path)
        })?)
    }

    fn clean(
        &self,
        py: Python<'_>,
        settings: &Bound<'_, PyAny>,
        blank: Option<PyRef<'_, Data>>,
        absorbance: Option<Scans<'_>>,
    ) -> Outcome<Self> {
        let absorbance = match absorbance {
            Some(Scans::File(path)) => Some(py.detach(|| Absorbance::read(&path, None))?),
            Some(Scans::Data(data)) => Some(Absorbance::from_dataset(data.0.clone())?),
            None => None,
        };
        let cleaning = Cleaning {
            blank: blank.map(|blank| blank.0.clone()),
            absorbance,
            ..depythonize(settings)?
        };
        Ok(Self(py.detach(|| cleaning.apply(self.0.clone()))?))
    }
}

#[derive(FromPyObject)]
enum Scans<'py> {
    Data(PyRef<'py, Data>),
    File(PathBuf),
}

#[pyfunction]
fn read(py: Python<'_>, path: PathBuf, settings: &Bound<'_, PyAny>) -> Outcome<Data> {
    let options: ReadOptions = depythonize(settings)?;
    Ok(Data(py.detach(|| polyad_io::read(&path, &options))?))
}

#[pyfunction]
fn read_batches(py: Python<'_>, path: PathBuf) -> Outcome<Vec<(String, String)>> {
    Ok(py.detach(|| fluorescence::read_batches(&path))?)
}

/// `modes` stand in for the model's own.
#[pyfunction]
fn save_openfluor(
    py: Python<'_>,
    fitted: &Fitted,
    path: PathBuf,
    modes: &Bound<'_, PyAny>,
) -> Outcome<()> {
    let modes: Option<Vec<Mode>> = depythonize(modes)?;
    let model =
        ModelFile::new(fitted.0.fit.clone(), modes.unwrap_or_else(|| fitted.0.modes.clone()));
    Ok(py.detach(|| model.save_openfluor(&path))?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Data>()?;
    module.add_function(wrap_pyfunction!(read, module)?)?;
    module.add_function(wrap_pyfunction!(read_batches, module)?)?;
    module.add_function(wrap_pyfunction!(save_openfluor, module)?)
}
