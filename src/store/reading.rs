//! What readers get of a store. It can read one file or list one folder, and nothing else.

use std::sync::Arc;

use object_store::ListResult;

use super::Location;
use super::backend::{Backend, File, Want};
use crate::problem::Problem;

#[derive(Clone)]
pub struct Store(Arc<dyn Backend>);

impl Store {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self(backend)
    }

    /// `None` if the store is there and the file is not.
    pub async fn read(&self, file: &Location, want: Want) -> Result<Option<File>, Problem> {
        self.0.read(file.path(), want).await.map_err(|fault| fault.at(file))
    }

    /// Lists one level. A folder that is absent is empty.
    pub async fn list(&self, folder: &Location) -> Result<ListResult, Problem> {
        self.0.list(folder.path()).await.map_err(|fault| fault.at(folder))
    }
}
