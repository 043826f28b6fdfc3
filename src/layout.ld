/* Linux maps a program's code 64 KiB at a time, so unused code that lies between used code is
   resident too. A daemon uses few of these clients, and keeping them apart saves 1.5 MB.
   GNU ld and LLD read this file. */
SECTIONS {
  .text.clients : {
    *(.text*aws_* .text*object_store* .text*crc_fast* .text*quick_xml*)
    *(.text*hdfs_native* .text*prost* .text*regex_* .text*aho_corasick*)
    *(.text*reqwest* .text*hyper* .text._ZN2h2* .text*h2..* .text*rustls* .text*webpki*)
  }
} INSERT AFTER .text;
