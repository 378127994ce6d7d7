//! The part that uses the device: three streams that every request shares.

use image::{GrayImage, RgbaImage};
use kernstream::{Context, Kernel, LaunchConfig, Result, Stream, StreamConfig};

/// The blur reaches two pixels out, and the edge detector one more.
const MARGIN: u32 = 3;

#[derive(PartialEq)]
pub struct Filtered {
    pub blurred: GrayImage,
    pub edges: GrayImage,
}

pub struct Filters {
    context: Context,
    upload: Stream,
    compute: Stream,
    download: Stream,
    grey: Kernel,
    blur: Kernel,
    edges: Kernel,
}

/// Compiles kernels.c. A service would do this once and keep the binary.
pub async fn build(context: &Context) -> Result<Vec<u8>> {
    // SAFETY: the source has no initialisers.
    unsafe { context.compile(include_str!("kernels.c")) }.await?.binary().await
}

impl Filters {
    /// # Safety
    /// `binary` comes from `build`.
    pub async unsafe fn load(context: Context, binary: Vec<u8>) -> Result<Self> {
        // SAFETY: the caller's promise.
        let module = unsafe { context.load_module_bytes(binary) }.await?;
        let stream = |name| context.stream_with(StreamConfig::new().name(name));
        Ok(Self {
            upload: stream("upload")?,
            compute: stream("compute")?,
            download: stream("download")?,
            grey: module.kernel("grey").await?,
            blur: module.kernel("blur").await?,
            edges: module.kernel("edges").await?,
            context,
        })
    }

    /// No stream is told to wait for another: the buffers that they share order them.
    pub async fn apply(&self, picture: &RgbaImage) -> Result<Filtered> {
        let (width, height) = picture.dimensions();
        let threads = self.context.device().info().max_threads_per_block.min(256);
        let pitch = (width + 2 * MARGIN).next_multiple_of(threads);
        // At the end of a row, a window runs into the next: each filter's input has one spare.
        let blurred_rows = height + 2 + 1;
        let grey_rows = blurred_rows + 4 + 1;
        let plane = |rows: u32| self.context.alloc::<u8>(pitch as usize * rows as usize);
        let over = |rows: u32| LaunchConfig::grid([pitch / threads, rows, 1]).threads(threads);

        let mut rgba = self.context.alloc::<u8>(picture.len()).await?;
        let mut grey = plane(grey_rows).await?;
        let mut blurred = plane(blurred_rows).await?;
        let mut edges = plane(height).await?;

        self.upload.upload(picture.to_vec(), &mut rgba)?;
        // SAFETY: each kernel writes the rows that it is launched over, and reads within the
        // sizes worked out above.
        unsafe {
            let args = (&rgba, grey.out(), pitch, width, height, MARGIN);
            self.compute.launch(&self.grey, over(grey_rows), args)?;
            self.compute.launch(&self.blur, over(blurred_rows), (&grey, blurred.out(), pitch))?;
            self.compute.launch(&self.edges, over(height), (&blurred, edges.out(), pitch))?;
        }
        // A failure above reaches these two, and no other request.
        let (blurred, edges) = (self.download.download(&blurred)?, self.download.download(&edges)?);

        let crop = |plane: Vec<u8>, margin: usize| {
            let rows = plane.chunks(pitch as usize).skip(margin).take(height as usize);
            let rows: Vec<_> = rows.map(|row| &row[margin..][..width as usize]).collect();
            GrayImage::from_raw(width, height, rows.concat()).expect("one byte for each pixel")
        };
        Ok(Filtered { blurred: crop(blurred.await?, 1), edges: crop(edges.await?, 0) })
    }
}
