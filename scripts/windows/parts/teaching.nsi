; The installer that adds teaching to an installed program of the same version.

!include common.nsh
Name "$(Teaching)"

!insertmacro MUI_PAGE_WELCOME
!insertmacro MUI_PAGE_INSTFILES
!insertmacro MUI_PAGE_FINISH
!insertmacro MUI_UNPAGE_CONFIRM
!insertmacro MUI_UNPAGE_INSTFILES
!insertmacro Languages
LangString Teaching ${LANG_ENGLISH} "wiltwatch teaching"
LangString Teaching ${LANG_SIMPCHINESE} "wiltwatch 训练组件"
LangString NeedsBase ${LANG_ENGLISH} "Run wiltwatch-${VERSION}-setup.exe first. This adds teaching to it."
LangString NeedsBase ${LANG_SIMPCHINESE} "请先运行 wiltwatch-${VERSION}-setup.exe，再安装训练组件。"

Function .onInit
  ReadRegStr $INSTDIR HKCU "${KEY}" InstallLocation
  ReadRegStr $0 HKCU "${KEY}" DisplayVersion
  ${If} $0 != "${VERSION}"
    MessageBox MB_ICONEXCLAMATION "$(NeedsBase)" /SD IDOK
    Abort
  ${EndIf}
FunctionEnd

Section
  !insertmacro RequireClosed
  !insertmacro RunUninstaller $INSTDIR uninstall-teaching.exe
  SetOutPath $INSTDIR
  WriteUninstaller "$INSTDIR\uninstall-teaching.exe"
  File /r "${FOLDER}/*"
SectionEnd

Section Uninstall
  !insertmacro RequireClosed
  !include "${REMOVAL}"
  Delete "$INSTDIR\uninstall-teaching.exe"
SectionEnd
