# Caught remx_libapi_try(void *data, void (*body)(void *)). See exceptions.rs.

    .pushsection .text.remx_libapi_try, "ax", @progbits
    .globl remx_libapi_try
    .hidden remx_libapi_try
    .type remx_libapi_try, @function
remx_libapi_try:
    .cfi_startproc
    .cfi_personality 0x9b, .Ltry_personality
    .cfi_lsda 0x1b, .Ltry_table
    push %rax                   # aligns the stack
    .cfi_adjust_cfa_offset 8
.Ltry_call:
    call *%rsi
.Ltry_returned:
    xor %eax, %eax
.Ltry_caught:                   # the unwinder leaves the exception in rax and the clause in rdx,
    pop %rcx                    # which is where a Caught is returned
    .cfi_adjust_cfa_offset -8
    ret
    .cfi_endproc
    .size remx_libapi_try, . - remx_libapi_try
    .popsection

    .pushsection .gcc_except_table.remx_libapi_try, "a", @progbits
    .p2align 2
.Ltry_table:
    .byte 0xff                  # addresses count from the start of the function
    .byte 0x9b                  # a type is the 32-bit distance to a pointer to it
    .uleb128 .Ltry_types_end - .Ltry_header_end
.Ltry_header_end:
    .byte 0x01                  # call sites are in ULEB128
    .uleb128 .Ltry_sites_end - .Ltry_sites
.Ltry_sites:
    .uleb128 .Ltry_call - remx_libapi_try
    .uleb128 .Ltry_returned - .Ltry_call
    .uleb128 .Ltry_caught - remx_libapi_try
    .uleb128 1                  # starts at the first action
.Ltry_sites_end:
    .byte 1, 1                  # try clause 1, then the next action
    .byte 2, 0                  # try clause 2, then stop
    .p2align 2
    .long 0                     # clause 2 catches anything
    .long .Ltry_std_exception - .
.Ltry_types_end:
    .popsection

    .pushsection .data.rel.ro.remx_libapi_try, "aw", @progbits
    .p2align 3
.Ltry_personality:
    .quad __gxx_personality_v0
.Ltry_std_exception:
    .quad _ZTISt9exception
    .popsection
