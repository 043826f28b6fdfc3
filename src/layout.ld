/* Linux maps a program's code 64 KiB at a time, so unused code that lies between used code is
   resident too. Each line below is code that a daemon often has no use for, and keeping these apart
   saves 3 MB. The first match counts. GNU ld and LLD read this file. */
SECTIONS {
  /* The compiler merges equal functions, so one of these may be in use whatever its name says. */
  .text.shared : { *(.text*drop_in_place* .text*insert_tail* .text*insertion_sort*) }
  .text.optional : {
    *(.text*aws_* .text*object_store* .text*crc_fast* .text*xml*)
    *(.text*hdfs* .text*prost* .text*databricks* .text*5store5cloud* .text*credentials*)
    *(.text*regex_* .text*aho_corasick*)
    *(.text*http* .text*reqwest* .text*hyper* .text*axum* .text._ZN2h2* .text*h2..* .text._ZN3url*)
    *(.text*rustls* .text*webpki* .text*security*login* .text*security*tls* .text._ZN3aes*)
    *(.text*5slice4sort* .text*jiff* .text*croner*)
    *(.text*Debug*fmt*)
    *(.text*gimli* .text*addr2line* .text*backtrace_rs* .text*demangle* .text*miniz*)
    *(.text*clap_complete* .text*clap_mangen* .text*3cli7inspect* .text*3cli5check* .text*3cli3lag*)
    *(.text*chrono*)
    *(.text*toml*)
    *(.text*6report*)
  }
} INSERT AFTER .text;
