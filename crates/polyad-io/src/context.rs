//! What comes with data beside its values, and how a model takes it up: when it is fitted, when it
//! is compared with its data, and when it scores new samples.

use std::borrow::Cow;
use std::collections::HashMap;

use polyad::ndarray::{Array2, ArrayView2};
use polyad::{
    AnyFit, Block, Calibration, Diagnostics, Error, Field, Observer, Projection, Tensor, c64,
    require, text, with_fit,
};

use crate::{Arrangement, Dataset, Events, Mode, ModelFile, Preprocessing, Values};

/// The description of some data's modes, which may be empty, and its [`Dataset::sample_scales`].
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[allow(missing_docs)]
pub struct Context {
    pub modes: Vec<Mode>,
    pub sample_scales: Option<Vec<f64>>,
    /// How the values were centred and scaled, for a fit of them to remember.
    #[serde(default)]
    pub preprocessing: Option<Preprocessing>,
}

impl Dataset {
    /// All that a fit takes up but the values.
    pub fn context(&self) -> Context {
        Context {
            modes: self.modes.clone(),
            sample_scales: self.sample_scales.clone(),
            preprocessing: None,
        }
    }
}

/// Some slabs of a mode by their labels or positions, if it has either.
fn named(modes: &[Mode], number: usize, slabs: &[usize]) -> Option<String> {
    let mode = modes.get(number).filter(|mode| mode.labels.is_some() || mode.axis.is_some())?;
    let title =
        if number == 0 && mode.name.is_none() { "samples".into() } else { mode.title(number) };
    Some(format!(
        "{title} {}",
        text::list(slabs.iter().map(|&slab| text::shortened(&mode.slab_name(slab))))
    ))
}

impl ModelFile {
    /// Data in the user's units as the fit saw it, if it was centred or scaled. Slabs along the
    /// mode `free` are new ones.
    pub fn prepared(
        &self,
        data: &Tensor<'_>,
        free: Option<usize>,
    ) -> polyad::Result<Option<Values>> {
        let (values, weights) = data.blocks();
        self.preprocessing.as_ref().map(|done| done.repeat(values, weights, free)).transpose()
    }

    /// The diagnostics, with warnings that name the slabs. `data` is in the user's units.
    pub fn diagnose(
        &self,
        data: Option<&Tensor<'_>>,
        context: &Context,
    ) -> polyad::Result<Diagnostics> {
        let prepared = data.map(|data| self.prepared(data, None)).transpose()?.flatten();
        let data =
            data.map(|data| data.with_values(prepared.as_ref().map(Values::block))).transpose()?;
        let names = |mode: usize, slabs: &[usize]| named(&self.modes, mode, slabs);
        with_fit!(&self.as_fitted(context)?.fit, fit => fit.diagnose_named(data.as_ref().map(|data| data as _), &names))
    }

    /// Predicts the amounts in all samples of `mode` from a table of `known` ones, with a column for
    /// each compound. Its rows go by their labels where both have them, and else by position.
    pub fn calibrate(&self, known: &Dataset, mode: usize) -> polyad::Result<Vec<Calibration>> {
        known.check()?;
        let shape = known.values.shape();
        let (AnyFit::Real(fit), Some(values), 1..=2) =
            (&self.fit, known.values.reals(), shape.len())
        else {
            return Err(Error::Input(
                "calibration needs a real model and a table of real amounts".into(),
            ));
        };
        let table =
            ArrayView2::from_shape((shape[0], shape.get(1).map_or(1, |&size| size)), &values)
                .expect("the lengths agree");
        // Amounts follow the samples' true sizes.
        let mut model = fit.model.clone();
        for term in self.preprocessing.iter().flat_map(|done| &done.scales) {
            let rows = model.factors[term.mode].rows_mut().into_iter();
            rows.zip(&term.values)
                .filter(|_| term.mode == mode)
                .for_each(|(mut row, &scale)| row *= scale);
        }
        let is_named = |mode: &&Mode| mode.labels.is_some() || mode.axis.is_some();
        let (Some(samples), true) =
            (self.modes.get(mode).filter(is_named), is_named(&&known.modes[0]))
        else {
            return model.calibrate(mode, table);
        };
        let count = fit.model.factors[mode].nrows();
        let places: HashMap<_, _> =
            (0..count).map(|slab| (samples.slab_name(slab), slab)).collect();
        require!(places.len() == count, "the samples' names repeat; give amounts without names");
        let mut all = Array2::from_elem((count, table.ncols()), f64::NAN);
        for (row, amounts) in table.rows().into_iter().enumerate() {
            let name = known.modes[0].slab_name(row);
            let Some(&place) = places.get(&name) else {
                return Err(Error::Input(format!("the model has no sample {name:?}")));
            };
            require!(all.row(place).iter().all(|x| x.is_nan()), "sample {name:?} is listed twice");
            all.row_mut(place).assign(&amounts);
        }
        model.calibrate(mode, all.view())
    }

    /// A fit of data in `context`, with any normalisation of the samples undone in the scores.
    pub fn in_context(fit: AnyFit, context: Context) -> polyad::Result<Self> {
        let suit = context.modes.iter().zip(fit.shape()).all(|(mode, size)| mode.suits(size));
        require!(
            suit,
            "an axis or a list of labels does not match the data's shape, or is not finite"
        );
        let keep_order = fit.summary().constraints.iter().any(|(_, name)| name == "fixed");
        require!(
            context.preprocessing.as_ref().is_none_or(|done| done.suits(&fit.shape())),
            "the preprocessing does not match the data's shape"
        );
        let mut model =
            Self { preprocessing: context.preprocessing, ..Self::new(fit, context.modes) };
        with_fit!(&mut model.fit, fit => fit.name_slabs(&|mode, slabs| named(&model.modes, mode, slabs)));
        context
            .sample_scales
            .map(|scales| model.undo_normalization(&scales, keep_order))
            .transpose()?;
        Ok(model)
    }

    /// The model of the values of data in `context`, which may be normalised.
    pub fn as_fitted(&self, context: &Context) -> polyad::Result<Cow<'_, Self>> {
        let Some(scales) = &context.sample_scales else { return Ok(Cow::Borrowed(self)) };
        let mut model = self.clone();
        model.undo_normalization(
            &scales.iter().map(|scale| 1.0 / scale).collect::<Vec<_>>(),
            true,
        )?;
        Ok(Cow::Owned(model))
    }

    /// The scores of new samples along `mode`; real scores have no imaginary part. One sample may
    /// come without that mode. The data must be in the model's order, where
    /// [`Dataset::arranged_like`] puts it.
    pub fn project(
        &self,
        values: Block<'_>,
        weights: Option<Block<'_>>,
        context: &Context,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> polyad::Result<Array2<c64>> {
        Ok(self.projection(values, weights, context, mode, observer)?.scores)
    }

    /// The scores of the samples of a list, which [`Events::arranged_like`] has put in order.
    pub fn projection_sparse(
        &self,
        events: &Events,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> polyad::Result<Projection<c64>> {
        let (AnyFit::Real(fit), None) = (&self.fit, &self.preprocessing) else {
            let full = events.to_dataset()?;
            return self.projection(full.values.block(), None, &full.context(), mode, observer);
        };
        let Projection { scores, residuals, leverage, residual_limit, leverage_limit } =
            fit.projection_sparse(&*events.list, mode, observer)?;
        let scores = scores.mapv(c64::from);
        Ok(Projection { scores, residuals, leverage, residual_limit, leverage_limit })
    }

    /// The scores of [`ModelFile::project`], and whether the model suits each new sample.
    pub fn projection(
        &self,
        values: Block<'_>,
        weights: Option<Block<'_>>,
        context: &Context,
        mode: usize,
        observer: &mut dyn Observer,
    ) -> polyad::Result<Projection<c64>> {
        let alone = values.shape().len() + 1 == self.modes.len() && mode < self.modes.len();
        let widen = |block| if alone { Block::with_mode(block, mode) } else { block };
        require!(
            Arrangement::new(&context.modes, &self.modes, Some(mode))?.is_identity(),
            "the data's modes or slabs are not in the model's order; arrange the data like the model"
        );
        let weights =
            weights.map(
                |weights| if weights.shape() == values.shape() { widen(weights) } else { weights },
            );
        let tensor = Tensor::new(widen(values), weights)?;
        let prepared =
            self.prepared(&tensor, Some(mode).filter(|&mode| mode < self.modes.len()))?;
        let tensor = tensor.with_values(prepared.as_ref().map(Values::block))?;
        with_fit!(&self.fit, fit => {
            let Projection { mut scores, residuals, residual_limit, leverage_limit, .. } =
                fit.projection(&tensor, mode, observer)?;
            if let Some(scales) = &context.sample_scales {
                require!(
                    mode == 0 && scales.len() == scores.nrows(),
                    "normalised samples can be scored only along the first mode"
                );
                for (mut row, &scale) in scores.rows_mut().into_iter().zip(scales) {
                    row.mapv_inplace(|score| Field::scale(score, scale));
                }
            }
            let (leverage, scores) = (fit.leverage_of(&scores, mode), scores.mapv(Field::complex));
            Ok(Projection { scores, residuals, leverage, residual_limit, leverage_limit })
        })
    }
}
