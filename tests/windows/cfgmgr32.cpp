// A stand-in for the configuration manager, compiled against its real header. It remembers a removed card.
#define _CFGMGR32_
#include <windows.h>
#include <cfgmgr32.h>
#include <string>

static std::wstring ids(ULONG flags) {
    using namespace std::string_literals;
    auto present = L"ROOT\\DISPLAY\\0000\0PCI\\VEN_1002&DEV_7590&REV_C0\\1\0pci\\ven_1002&dev_164e\\2\0"s;
    auto removed = flags & CM_GETIDLIST_FILTER_PRESENT ? L""s : L"PCI\\VEN_1002&DEV_67DF\\3\0"s;
    return removed + present + L"PCI\\VEN_10DE&DEV_7590\\4\0\0"s;
}

CONFIGRET WINAPI CM_Get_Device_ID_List_SizeW(PULONG size, PCWSTR filter, ULONG flags) {
    *size = ids(flags).size();
    return flags & CM_GETIDLIST_FILTER_CLASS && filter[0] == L'{' ? CR_SUCCESS : CR_INVALID_FLAG;
}

CONFIGRET WINAPI CM_Get_Device_ID_ListW(PCWSTR, PWCHAR buffer, ULONG size, ULONG flags) {
    if (size < ids(flags).size()) return CR_BUFFER_SMALL;
    ids(flags).copy(buffer, size);
    return CR_SUCCESS;
}

CONFIGRET WINAPI CM_Locate_DevNodeW(PDEVINST node, DEVINSTID_W id, ULONG) {
    *node = wcsstr(id, L"7590") != nullptr;
    return CR_SUCCESS;
}

CONFIGRET WINAPI CM_Get_DevNode_Registry_PropertyW(DEVINST node, ULONG property, PULONG, PVOID buffer, PULONG, ULONG) {
    if (property != CM_DRP_DEVICEDESC) return CR_NO_SUCH_VALUE;
    wcscpy(static_cast<wchar_t *>(buffer), node ? L"AMD Radeon RX 9060 XT" : L"AMD Radeon(TM) Graphics");
    return CR_SUCCESS;
}
