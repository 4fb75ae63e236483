"""The abbreviations that may keep their full stop when raw text is split into words.

A tagger learns from its data which of them do. It learns no others, as a name at the end of a sentence looks the same,
and would be stored with the model.
"""

USUAL = ("Co.", "Corp.", "Dr.", "Inc.", "Jr.", "Ltd.", "Mr.", "Mrs.", "Ms.", "Prof.", "St.", "e.g.", "i.e.")
_OTHERS = {
    "titles": "Adm Capt Cmdr Col Cpl Drs Esq Fr Gen Gov Hon Lt Maj Messrs Mlle Mme Pres Rep Reps Rev Sen Sens Sgt Sr",
    "months": "Jan Feb Mar Apr Jun Jul Aug Sep Sept Oct Nov Dec",
    "days": "Mon Tue Tues Wed Thu Thur Thurs Fri Sat Sun a.m p.m",
    "states": "Ala Ariz Ark Calif Colo Conn Del Fla Ga Ill Ind Kan Ky La Mass Md Mich Minn Miss Mo Mont Neb Nev Okla "
    "Ore Pa Tenn Tex Va Vt Wash Wis Wyo",
    "places": "Apt Ave Blvd Ft Hwy Mt Rd Sq Ste",
    "firms": "Assn Bhd Bros Cie Cos Dept Inst Intl Mfg Plc Pte Pty Univ",
    "references": "Art Ch Eq Ex Fig Figs No Nos Ref Sec Vol",
    "prose": "al approx ca cf ed eds est etc fig ibid no pp resp viz vol vs",
    "science": "b.i.d b.w i.m i.p i.v p.o s.c t.i.d min sp spp wt",
    "German": "Abs Bd Hr Hrsg Mio Mrd Nr Str bzw d.h evtl ggf inkl sog u.a usw vgl z.B",
    "Dutch": "bijv blz dhr drs enz ing ir mevr mr nr o.a prof",
    "Romance": "Avda Dott Dra Dña Sig Sra Sres Srta Ud Uds av ecc núm pág p.ex",
}
_SPELLED = [*USUAL, "I.", *(f"{word}." for words in _OTHERS.values() for word in words.split())]
KNOWN = frozenset([*_SPELLED, *map(str.upper, _SPELLED)])  # Headlines have them in capitals.
