//! The stack's MinIO, as its administrator.

use object_store::aws::{AmazonS3, AmazonS3Builder};

use super::stack;

/// Makes the bucket, and a user of the same name who may only read it.
/// Returns the lines of a store's table that log in as that user.
pub fn new_bucket(name: &str) -> String {
    stack::call(&["minio_mc", "mb", &format!("minio/{name}")]);
    stack::call(&["minio_add_reader", name, name]);
    format!("access_key_id = '{name}'\nsecret_access_key = '{name}-password'")
}

pub fn writer(bucket: &str) -> AmazonS3 {
    let builder = AmazonS3Builder::new()
        .with_endpoint(stack::var("MINIO_ENDPOINT"))
        .with_allow_http(true)
        .with_access_key_id(stack::var("MINIO_USER"))
        .with_secret_access_key(stack::var("MINIO_PASSWORD"));
    builder.with_bucket_name(bucket).build().unwrap()
}
