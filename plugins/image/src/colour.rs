//! Changes of brightness, contrast, saturation, hue and lighting.

use remx_pixels::colour::{Change, mean_luma};
use remx_pixels::round_to_byte;
use remx_sdk::Offers;
use remx_sdk::prelude::*;

use crate::layout::{input_bytes, output_bytes};

#[derive(Clone, Copy)]
enum Step {
    Brightness(f32),
    Contrast(f32),
    Saturation(f32),
    Hue(f32),
    Lighting([f32; 3]),
}

/// The parameters of an operator, which say what one call does.
trait Recipe: Send + Sync + 'static {
    fn steps(&self, call: &Call) -> Result<Vec<Step>>;
}

#[derive(Params)]
struct Factor<const KIND: usize> {
    /// The least factor.
    #[param(min = 0)]
    min_factor: f32,
    /// The greatest factor.
    #[param(min = 0)]
    max_factor: f32,
}

const KINDS: [fn(f32) -> Step; 4] = [Step::Brightness, Step::Contrast, Step::Saturation, Step::Hue];

impl<const KIND: usize> Recipe for Factor<KIND> {
    fn steps(&self, call: &Call) -> Result<Vec<Step>> {
        call.draw_serially(|twister| {
            vec![KINDS[KIND](twister.between(self.min_factor, self.max_factor))]
        })
    }
}

#[derive(Params)]
struct Jitter {
    /// How far the factor on the brightness may be from 1.
    brightness: f32,
    /// How far the factor on the contrast may be from 1.
    contrast: f32,
    /// How far the factor on the saturation may be from 1.
    saturation: f32,
    /// By how much of a turn the hue may move.
    hue: f32,
}

impl Recipe for Jitter {
    fn steps(&self, call: &Call) -> Result<Vec<Step>> {
        let ranges =
            [(1.0, self.brightness), (1.0, self.contrast), (1.0, self.saturation), (0.0, self.hue)];
        let mut kinds: Vec<_> = KINDS.into_iter().zip(ranges).collect();
        call.draw_serially(|twister| {
            twister.shuffle(&mut kinds);
            let wanted = kinds.into_iter().filter(|(_, (_, reach))| *reach > 0.0);
            wanted
                .map(|(step, (centre, reach))| step(centre + twister.between(-reach, reach)))
                .collect()
        })
    }
}

struct Lighting([f32; 3]);

#[derive(Params)]
struct LightingParams {
    /// The step along each of the three components.
    alpha: Vec<f32>,
}

impl Params for Lighting {
    fn parse(attrs: &mut remx_sdk::params::Attrs) -> Result<Self> {
        let steps = LightingParams::parse(attrs)?.alpha.try_into();
        steps
            .map(Self)
            .map_err(|alpha: Vec<_>| error!("alpha must have 3 items, not {}", alpha.len()))
    }

    fn describe(params: &mut Vec<remx_sdk::params::ParamInfo>) {
        LightingParams::describe(params);
    }
}

impl Recipe for Lighting {
    fn steps(&self, _: &Call) -> Result<Vec<Step>> {
        Ok(vec![Step::Lighting(self.0)])
    }
}

#[derive(Params)]
struct LightingNoise {
    /// The standard deviation of the step along each component.
    #[param(default = 0.05)]
    alpha_std: f32,
}

impl Recipe for LightingNoise {
    fn steps(&self, call: &Call) -> Result<Vec<Step>> {
        let mut steps = [self.alpha_std; 3];
        call.draw_serially(|twister| {
            steps.iter_mut().zip(twister.normals::<f32>()).for_each(|(step, draw)| *step *= draw);
        })?;
        Ok(vec![Step::Lighting(steps)])
    }
}

#[derive(Params)]
struct Recolour<R: Recipe + Params>(R);

register!(|offers: &mut Offers| {
    macro_rules! named {
        ($name:literal, $doc:literal) => {
            Definition::new($name).aliases([concat!("_npx_", $name)]).doc($doc)
        };
    }
    offers.operator::<Recolour<Factor<0>>>(
        named!("_image_random_brightness", "Multiplies an image by a random factor.").random(),
    );
    offers.operator::<Recolour<Factor<1>>>(
        named!(
            "_image_random_contrast",
            "Scales an image's distance from its mean grey at random."
        )
        .random(),
    );
    offers.operator::<Recolour<Factor<2>>>(
        named!("_image_random_saturation", "Scales each pixel's distance from its grey at random.")
            .random(),
    );
    offers.operator::<Recolour<Factor<3>>>(
        named!("_image_random_hue", "Moves an image's hue by a random number of turns.").random(),
    );
    offers.operator::<Recolour<Jitter>>(
        named!("_image_random_color_jitter", "Changes four aspects of colour, in random order.")
            .random(),
    );
    offers.operator::<Recolour<Lighting>>(named!(
        "_image_adjust_lighting",
        "Moves an image along the principal components of ImageNet's colours, as AlexNet does."
    ));
    offers.operator::<Recolour<LightingNoise>>(
        named!("_image_random_lighting", "`adjust_lighting` by normally distributed steps.")
            .random(),
    );
});

#[operator]
impl<R: Recipe + Params> Operator for Recolour<R> {
    fn shapes(&self, shapes: &mut Shapes) -> Result<()> {
        shapes.all_same()?;
        if shapes.dims(In(0)).is_some() {
            let channels = shapes.rank(In(0), 3)?[2];
            ensure!(
                matches!(channels, 1 | 3 | UNKNOWN),
                "data must have 1 or 3 channels, not {channels}"
            );
        }
        Ok(())
    }

    fn compute(&self, call: &Call) -> Result<()> {
        recolour(call, self.0.steps(call)?);
        Ok(())
    }

    /// As in MXNet, the gradient passes through unchanged.
    fn gradient(&self, backward: &Backward) -> Result<Vec<Value>> {
        Ok(vec![backward.output_grad(0)])
    }
}

fn recolour(call: &Call, mut steps: Vec<Step>) {
    let channels = call.shape(In(0))[2];
    steps.retain(|step| channels == 3 || matches!(step, Step::Brightness(_) | Step::Contrast(_)));
    if let Some(bytes) = input_bytes(call) {
        let out = output_bytes(call);
        out.copy_from_slice(bytes);
        for step in steps {
            match change(step, out, channels) {
                // MXNet truncates. For the hue that would darken a pixel that is hardly moved.
                hue @ Change::Hue(_) => hue.apply(out, channels, round_to_byte),
                other => other.apply(out, channels, |value| round_to_byte(value.floor())),
            }
        }
    } else {
        let out = call.output_slice::<f32>(0);
        out.copy_from_slice(call.input_slice(0));
        for step in steps {
            change(step, out, channels).apply(out, channels, |value| value);
        }
    }
}

fn change<T: Copy + Into<f32>>(step: Step, image: &[T], channels: usize) -> Change {
    match step {
        Step::Brightness(gain) => Change::brightness(gain),
        Step::Contrast(gain) => Change::contrast(gain, mean_luma(image, channels)),
        Step::Saturation(gain) => Change::saturation(gain),
        Step::Hue(turns) => Change::Hue(turns),
        Step::Lighting(steps) => Change::lighting(steps),
    }
}
