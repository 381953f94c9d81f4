//! A part of a tensor that one process holds.

use crate::Block;

/// A box of a tensor: its values, their weights, and where it lies in the whole.
#[derive(Clone, Debug)]
pub struct Chunk<'a> {
    pub(crate) values: Block<'a>,
    pub(crate) weights: Option<Block<'a>>,
    pub(crate) origin: Vec<usize>,
    pub(crate) whole: Vec<usize>,
}

impl<'a> Chunk<'a> {
    /// A whole tensor. Weights must be real, and of the same shape as the values.
    pub fn new(values: Block<'a>, weights: Option<Block<'a>>) -> Self {
        assert!(weights.as_ref().is_none_or(|weights| {
            weights.shape() == values.shape() && !weights.number_type().is_complex()
        }));
        Self {
            origin: vec![0; values.shape().len()],
            whole: values.shape().to_vec(),
            values,
            weights,
        }
    }

    /// The same values as the box that starts at `origin` in a tensor of shape `whole`.
    pub fn placed(self, origin: &[usize], whole: &[usize]) -> Self {
        let shape = self.values.shape();
        assert!(origin.len() == shape.len() && whole.len() == shape.len());
        assert!((0..shape.len()).all(|mode| origin[mode] + shape[mode] <= whole[mode]));
        Self { origin: origin.to_vec(), whole: whole.to_vec(), ..self }
    }

    /// The shape of the whole tensor.
    pub fn whole_shape(&self) -> &[usize] {
        &self.whole
    }

    /// The stored values.
    pub fn values(&self) -> &Block<'a> {
        &self.values
    }

    /// Their weights, if they have any.
    pub fn weights(&self) -> Option<&Block<'a>> {
        self.weights.as_ref()
    }
}
