fn main() -> std::process::ExitCode {
    spark_offset_sync::main()
}
