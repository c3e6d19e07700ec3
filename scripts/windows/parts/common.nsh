; What both installers share. build.py defines the names that are not defined here.

Unicode true
Target amd64-unicode
RequestExecutionLevel user
ManifestDPIAware true
SetCompressor zlib
SetCompress ${COMPRESS}
OutFile "${TARGET}"
BrandingText "wiltwatch ${VERSION}"

!include LogicLib.nsh
!include MUI2.nsh
!define MUI_ICON "${ICON}"
!define MUI_UNICON "${ICON}"
!define KEY "Software\Microsoft\Windows\CurrentVersion\Uninstall\wiltwatch"

; Windows' own language chooses between the two.
!macro Languages
  !insertmacro MUI_LANGUAGE English
  !insertmacro MUI_LANGUAGE SimpChinese
  LangString Running ${LANG_ENGLISH} "wiltwatch is running. Press Quit on its start page, close its command windows, and try again."
  LangString Running ${LANG_SIMPCHINESE} "wiltwatch 正在运行。请在起始页点击“退出”，关闭它的命令窗口，然后重试。"
!macroend

; Windows lets nobody write to a DLL that is in use.
!macro RequireClosed
  ${DoWhile} ${FileExists} "$INSTDIR\python\${PYTHON}.dll"
    ClearErrors
    FileOpen $0 "$INSTDIR\python\${PYTHON}.dll" a
    ${IfNot} ${Errors}
      FileClose $0
      ${Break}
    ${EndIf}
    MessageBox MB_RETRYCANCEL|MB_ICONEXCLAMATION "$(Running)" /SD IDCANCEL IDRETRY +2
    Abort
  ${Loop}
!macroend

; With _?= an uninstaller runs where it is and can be waited for, but cannot delete itself.
!macro RunUninstaller PLACE NAME
  ${If} ${FileExists} "${PLACE}\${NAME}"
    ExecWait '"${PLACE}\${NAME}" /S _?=${PLACE}' $0
    ${If} $0 != 0
      MessageBox MB_ICONEXCLAMATION "$(Running)" /SD IDOK
      Abort
    ${EndIf}
    Delete "${PLACE}\${NAME}"
  ${EndIf}
!macroend
