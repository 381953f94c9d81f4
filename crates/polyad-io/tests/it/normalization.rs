use polyad::{AnyFit, Options, Tensor, ndarray::Array3};
use polyad_io::fluorescence::Cleaning;
use polyad_io::{Dataset, ModelFile, Values};

#[test]
fn a_fit_of_normalised_samples_gives_back_the_measured_ones() {
    // The second component leads in most samples, and the first in the one strong sample.
    let amounts = [[900.0, 10.0], [0.1, 2.0], [0.2, 1.0], [0.0, 3.0]];
    let x = Array3::from_shape_fn((4, 6, 5), |(i, j, k)| {
        amounts[i][0] * (j as f64).sin() * (k as f64).cos()
            + amounts[i][1] * (j as f64).cos() * (2.0 * k as f64).sin()
    });
    let data = Dataset::from(Values::from_slice(x.as_slice().unwrap(), x.shape()));
    let data = Cleaning { normalize: true, ..Default::default() }.apply(data).unwrap();
    let tensor = Tensor::new(data.values.block(), None).unwrap();
    let fit = Options::new(2).fit_any(&tensor, &mut ()).unwrap();
    for (keep_order, expected) in [(false, [1, 0]), (true, [0, 1])] {
        let mut model = ModelFile::new(fit.clone(), data.modes.clone());
        let order =
            model.undo_normalization(data.sample_scales.as_ref().unwrap(), keep_order).unwrap();
        assert_eq!(order, expected);
        assert!(model.undo_normalization(&[1.0; 3], false).is_err());
        let AnyFit::Real(fit) = model.fit else { panic!("the data is real") };
        assert!((fit.model.to_tensor() - &x).iter().all(|error| error.abs() < 1e-6));
        assert!(
            fit.model.factors[0]
                .columns()
                .into_iter()
                .all(|scores| (scores.dot(&scores) - 1.0).abs() < 1e-12)
        );
    }
}
