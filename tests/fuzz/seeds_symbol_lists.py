"""The kernel's list, and mangled names of each scheme."""

MANGLED = [
    "_ZN4shop4CartIiE5totalEi",
    "_ZNSt6vectorIS_IiSaIiEESaIS1_EE17_M_realloc_insertIJRKS1_EEEvN9__gnu_cxx3fooIPS1_S3_EEDpOT_",
    "_ZZN1a1bIJiEEEDTclsp1fIT_EEEDpS1_ENKUlvE_cvPFvvEEv.cold",
    "_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE.llvm.1",
    "_RINvNtCs1234_4shop5order6submitFG_RL0_hEuDG0_NtB4_5TraitEL_Kj1f_EB4_",
    "_RNvXCs1_1aINtB2_1SAhj4_ENtB2_1Tu6f_5gaa",
]


def write_seeds(directory):
    (directory / "kernel").write_text(
        "ffffffff81000000 T _text\nffffffff81000000 T _stext\nffffffff81000010 t __pfx_f\n"
        "ffffffff81000020 t f\nffffffff81002000 T _etext\nffffffffc0000000 t g\t[ext4]\n")
    for number, name in enumerate(MANGLED):
        (directory / f"mangled{number}").write_text(f"1000 T {name}\n")
