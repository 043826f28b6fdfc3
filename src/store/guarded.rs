//! The `ObjectStore` that readers get: it cannot write, and cannot list recursively.

use std::fmt;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::backend::{Backend, File, MAX_FILE_SIZE, Want};
use super::fault::Fault;

#[derive(Debug)]
pub struct Guarded(pub Box<dyn Backend>);

#[async_trait]
impl ObjectStore for Guarded {
    /// Reads the whole file before it returns, so that the deadline covers the body.
    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let want = if options.head { Want::MetaOnly } else { Want::Content };
        let file = self.0.read(location, want).await?;
        let File { meta, content } = file.ok_or_else(|| Error::NotFound {
            path: location.to_string(),
            source: "no such file".into(),
        })?;
        options.check_preconditions(&meta)?;
        let length = content.len() as u64;
        let range = match options.range {
            Some(range) => {
                range.as_range(length).map_err(|error| Fault::misshapen(error.to_string()))?
            }
            None => 0..length,
        };
        let content = if meta.size > MAX_FILE_SIZE {
            let limit = MAX_FILE_SIZE >> 20;
            Err(Fault::misshapen(format!(
                "it is over {limit} MiB, too large for a checkpoint's file"
            ))
            .into())
        } else {
            Ok(content.slice(range.start as usize..range.end as usize))
        };
        Ok(GetResult {
            payload: GetResultPayload::Stream(stream::iter([content]).boxed()),
            meta,
            range,
            attributes: Default::default(),
            extensions: Default::default(),
        })
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        Ok(self.0.list(prefix.unwrap_or(&Path::ROOT)).await?)
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        stream::iter([refuse("a recursive listing")]).boxed()
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        refuse("writing")
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        refuse("writing")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        refuse("copying")
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        stream::iter([refuse("deleting")]).boxed()
    }
}

fn refuse<T>(operation: &str) -> Result<T> {
    Err(Error::NotSupported {
        source: format!("{operation} is not allowed in a checkpoint").into(),
    })
}

impl fmt::Display for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("read-only checkpoint store")
    }
}
