# shellcheck shell=bash
# MinIO from conda-forge, standing in for S3. It also answers STS, and the XML API that the GCS client speaks.

minio_fetch() { fetch_conda minio minio-server minio-client; }

# minio_start: the process "minio". Exports MINIO_ENDPOINT, and MINIO_USER and MINIO_PASSWORD, which may do anything.
minio_start() {
  local address
  address=127.0.0.1:$(free_port)
  minio_fetch
  stack_export MINIO_ENDPOINT "http://$address"
  stack_export MINIO_USER stack-admin
  stack_export MINIO_PASSWORD stack-admin-password
  stack_run minio env -i "HOME=$STACK_DIR" MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CI_CD=on \
    "MINIO_ROOT_USER=$MINIO_USER" "MINIO_ROOT_PASSWORD=$MINIO_PASSWORD" \
    "$CACHE/minio/bin/minio" server --quiet --address "$address" "$STACK_DIR/minio.data"
  minio_wait
}

minio_wait() { stack_wait minio minio_mc ls minio; }

# minio_mc ARGUMENT...: MinIO's own client, which knows the server as "minio", as in `minio_mc mb minio/BUCKET`.
minio_mc() {
  env -i PATH=/usr/bin:/bin "HOME=$STACK_DIR" MC_UPDATE=off \
    "MC_HOST_minio=http://$MINIO_USER:$MINIO_PASSWORD@${MINIO_ENDPOINT#http://}" \
    "$CACHE/minio/bin/mc" --quiet --no-color "$@"
}

# minio_add_reader USER BUCKET [ACTION]...: a user, with the password USER-password, who may only list and read
# one bucket, or only take the given actions in it.
minio_add_reader() {
  local user=$1 bucket=$2 actions
  shift 2
  (($#)) || set -- s3:ListBucket s3:GetObject
  actions=$(printf '"%s",' "$@")
  printf '{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":[%s],"Resource":["%s","%s/*"]}]}' \
    "${actions%,}" "arn:aws:s3:::$bucket" "arn:aws:s3:::$bucket" >"$STACK_DIR/$user.policy"
  minio_mc admin user add minio "$user" "$user-password"
  minio_mc admin policy create minio "$user" "$STACK_DIR/$user.policy"
  minio_mc admin policy attach minio "$user" --user "$user"
}
