//! The same filters in plain Rust, to check the device against.

use image::{GrayImage, Luma, RgbaImage};

use crate::filters::Filtered;

pub fn apply(picture: &RgbaImage) -> Filtered {
    let (width, height) = picture.dimensions();
    // The picture's border repeats outwards, by the three pixels that the filters reach.
    let grey = GrayImage::from_fn(width + 6, height + 6, |x, y| {
        let (x, y) = (x.saturating_sub(3).min(width - 1), y.saturating_sub(3).min(height - 1));
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0.map(u32::from);
        let luma = (77 * red + 150 * green + 29 * blue) / 256;
        Luma([(255 - (255 - luma) * alpha / 255) as u8])
    });
    let blurred = GrayImage::from_fn(width + 2, height + 2, |x, y| {
        let sum = weigh(&grey, x, y, [1, 4, 6, 4, 1], [1, 4, 6, 4, 1]);
        Luma([((sum + 128) / 256) as u8])
    });
    let edges = GrayImage::from_fn(width, height, |x, y| {
        let dx = weigh(&blurred, x, y, [-1, 0, 1], [1, 2, 1]);
        let dy = weigh(&blurred, x, y, [1, 2, 1], [-1, 0, 1]);
        Luma([(dx.abs() + dy.abs()).min(255) as u8])
    });
    Filtered { blurred: GrayImage::from_fn(width, height, |x, y| blurred[(x + 1, y + 1)]), edges }
}

/// The weighted sum of the window whose top left corner is (`x`, `y`).
fn weigh<const N: usize>(of: &GrayImage, x: u32, y: u32, across: [i32; N], down: [i32; N]) -> i32 {
    let rows = of.as_raw().chunks(of.width() as usize).skip(y as usize);
    let along = |row: &[u8]| -> i32 {
        across.iter().zip(&row[x as usize..]).map(|(weight, &v)| weight * i32::from(v)).sum()
    };
    down.iter().zip(rows).map(|(weight, row)| weight * along(row)).sum()
}
